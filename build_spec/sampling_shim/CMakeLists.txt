# The one pass over all logits that each token needs. It links no engine.
cmake_minimum_required(VERSION 3.21)
project(pannier_sampling CXX)

set(LLAMA_SOURCE "" CACHE PATH "The root of llama.cpp's source")

add_library(pannier_sampling MODULE shim.cpp)
set_target_properties(pannier_sampling PROPERTIES
    PREFIX ""
    CXX_STANDARD 17
    LIBRARY_OUTPUT_DIRECTORY "$<1:${CMAKE_BINARY_DIR}/bin>")
target_include_directories(pannier_sampling PRIVATE
    "${LLAMA_SOURCE}/include" "${LLAMA_SOURCE}/ggml/include")
target_compile_options(pannier_sampling PRIVATE $<IF:$<BOOL:${MSVC}>,/O2,-O3>)
