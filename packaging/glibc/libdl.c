/* A stand-in for the libdl.so.2 of glibc 2.28, which the Node addon needs. See libpthread.c. */

void dladdr(void) {}
void dlopen(void) {}
