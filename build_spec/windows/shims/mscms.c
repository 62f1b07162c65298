/* With Wine 8's colour management, Qt finds no screen. With this, it finds no colour profile. */
#define ANSWERS_NULL(name) __declspec(dllexport) void *name(void) { return 0; }

ANSWERS_NULL(CloseColorProfile)
ANSWERS_NULL(GetColorProfileFromHandle)
ANSWERS_NULL(OpenColorProfileW)
ANSWERS_NULL(WcsCreateIccProfile)
