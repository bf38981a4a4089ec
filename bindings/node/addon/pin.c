/* Node unloads a worker's addons when the worker ends. The collector's thread, and the
 * library's own, would then run code that is gone. */
#ifndef _WIN32
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): glibc hides dladdr without it. */
#endif

#include "addon.h"

static const char inside_the_addon;

#ifdef _WIN32

#include <windows.h>

bool pin_addon(void) {
  HMODULE module;
  return GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                            &inside_the_addon, &module);
}

#else

#include <dlfcn.h>

bool pin_addon(void) {
  Dl_info addon;
  return dladdr(&inside_the_addon, &addon) != 0 &&
         dlopen(addon.dli_fname, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD | RTLD_NODELETE) != NULL;
}

#endif
