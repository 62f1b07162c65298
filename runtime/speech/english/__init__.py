"""From written English to the phonemes that Piper's voices were trained on."""
