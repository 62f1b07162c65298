# whisper.cpp, behind shim.cpp. It holds no ggml: the engine's, which is loaded first, serves it.
cmake_minimum_required(VERSION 3.21)
project(pannier_whisper C CXX)

set(LLAMA_SOURCE "" CACHE PATH "The root of llama.cpp's source")
set(WHISPER_SOURCE "" CACHE PATH "The root of whisper.cpp's source, patched")

add_library(pannier_whisper MODULE shim.cpp)
set_target_properties(pannier_whisper PROPERTIES
    PREFIX ""
    CXX_STANDARD 17
    CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}/bin>")
target_include_directories(pannier_whisper PRIVATE
    "${WHISPER_SOURCE}/src" "${WHISPER_SOURCE}/include" "${LLAMA_SOURCE}/ggml/include")
target_compile_definitions(pannier_whisper PRIVATE WHISPER_VERSION="pannier")
find_package(Threads REQUIRED)
target_link_libraries(pannier_whisper PRIVATE Threads::Threads)
if(MSVC)
    target_compile_options(pannier_whisper PRIVATE /O2 /utf-8 /bigobj /EHsc)
    target_compile_definitions(pannier_whisper PRIVATE _USE_MATH_DEFINES NDEBUG)
else()
    target_compile_options(pannier_whisper PRIVATE -O2 -w -DNDEBUG)
endif()

if(APPLE)
    target_link_options(pannier_whisper PRIVATE -undefined dynamic_lookup)
elseif(NOT MSVC)
    target_link_options(pannier_whisper PRIVATE -s)
endif()

# Windows must be told which library has each function. Empty libraries of the engine's names tell
# it, so that this one is built once for every flavour, and waits for none.
if(WIN32)
    file(READ "${WHISPER_SOURCE}/src/whisper.cpp" whisper_text)
    file(READ shim.cpp shim_text)
    file(READ "${LLAMA_SOURCE}/ggml/include/ggml-cpp.h" deleters_text)
    # GGML_ASSERT calls ggml_abort, which these files never name.
    string(REGEX MATCHALL "(ggml|gguf)_[a-z0-9_]+" in_base
        "${whisper_text} ${shim_text} ${deleters_text} ggml_abort")
    list(REMOVE_DUPLICATES in_base)
    file(READ "${LLAMA_SOURCE}/ggml/src/ggml-backend-reg.cpp" registry_text)
    string(REGEX MATCHALL "\n[a-z][a-z_ *]* ggml_[a-z_]+\\(" in_registry "${registry_text}")
    list(TRANSFORM in_registry REPLACE ".* (ggml_[a-z_]+)\\(" "\\1")
    list(REMOVE_DUPLICATES in_registry)
    list(REMOVE_ITEM in_base ${in_registry})

    function(link_by_name library)
        list(JOIN ARGN ")\nNAMED(" names)
        file(CONFIGURE OUTPUT ${library}.c CONTENT [[
#define NAMED(name) __declspec(dllexport) void name(void) {}
NAMED(@names@)
]] @ONLY)
        add_library(${library} SHARED "${CMAKE_BINARY_DIR}/${library}.c")
        set_target_properties(${library} PROPERTIES PREFIX "")
        target_link_libraries(pannier_whisper PRIVATE ${library})
    endfunction()
    link_by_name(ggml ${in_registry})
    link_by_name(ggml-base ${in_base})
endif()
