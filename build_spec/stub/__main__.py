from build_spec.stub.start import main

raise SystemExit(main())
