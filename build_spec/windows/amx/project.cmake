# Gives the header beside this file to the one variant that uses AMX, once that target exists.
set(PANNIER_AMX_HEADERS "${CMAKE_CURRENT_LIST_DIR}")

function(pannier_mend_amx)
    if(TARGET ggml-cpu-sapphirerapids)
        target_compile_options(ggml-cpu-sapphirerapids PRIVATE -isystem "${PANNIER_AMX_HEADERS}")
    endif()
endfunction()

cmake_language(DEFER CALL pannier_mend_amx)
