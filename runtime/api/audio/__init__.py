"""Speech to text and text to speech, for KoboldCpp's, OpenAI's and XTTS's clients."""
