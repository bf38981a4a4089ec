/* A stand-in for the libpthread.so.0 of glibc 2.28, used only while linking.
 *
 * glibc 2.32 and 2.34 moved these functions into libc under new versions. Linking
 * against this file asks for the original versions, which every glibc still has.
 * The map named after the processor gives that version. */

void pthread_attr_getstack(void) {}
void pthread_attr_getstacksize(void) {}
void pthread_create(void) {}
void pthread_getattr_np(void) {}
void pthread_key_create(void) {}
void pthread_setspecific(void) {}
void pthread_sigmask(void) {}
