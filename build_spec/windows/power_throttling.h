/* MinGW-w64 10 lacks the threads' form of this structure, which is laid out as the processes'.
   ggml needs it to keep Windows 11 from parking the cores that it computes on. */
#include <_mingw.h>

#if __MINGW64_VERSION_MAJOR < 12
#define THREAD_POWER_THROTTLING_STATE PROCESS_POWER_THROTTLING_STATE
#define THREAD_POWER_THROTTLING_CURRENT_VERSION PROCESS_POWER_THROTTLING_CURRENT_VERSION
#define THREAD_POWER_THROTTLING_EXECUTION_SPEED PROCESS_POWER_THROTTLING_EXECUTION_SPEED
#endif
