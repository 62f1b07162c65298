from build_spec.stub.handover import end_quietly_on_interrupt

end_quietly_on_interrupt()

from build_spec.stub.start import main  # noqa: E402

raise SystemExit(main())
