"""Chat templates. They come from strangers' files, so a child process renders them."""
