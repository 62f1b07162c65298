/* The line, among the cards, of a device as CUDA numbers it; and of this thread's current one. */
int line_of_device(int device);
int current_line(void);
/* Keeps an error for cudaGetLastError, and returns it. */
int failed(int error);
