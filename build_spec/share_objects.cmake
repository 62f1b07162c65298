# The wheel's build defines this for libllama, and a build of plug-ins does not. On Linux it only
# restates the default visibility, so the objects are the same, and with it ccache can tell.
cmake_language(DEFER CALL target_compile_definitions llama PRIVATE GGML_BACKEND_SHARED)
