/* What _speedups.py loads: an encoder, and acs_call without the cost of ctypes. */
#include <string.h>

#include "acs.h"
#include "cpython.h"

#ifdef _WIN32
#define PUBLIC __declspec(dllexport)
#else
#define PUBLIC __attribute__((visibility("default")))
#endif

CPython py;

#define NAME_OBJECT(name) #name " "
#define NAME_FUNCTION(result, name, ...) #name " "

/* Lists the symbols whose addresses libacs_python_start takes, in order. */
PUBLIC const char *libacs_python_symbols(void) {
  return EACH_OBJECT(NAME_OBJECT) EACH_FUNCTION(NAME_FUNCTION);
}

PUBLIC void libacs_python_start(const CPython *addresses) { py = *addresses; }

/* One loaded copy of libacs. A forked child has another. */
typedef struct {
  __typeof__(acs_call) *call;
  __typeof__(acs_free) *free;
} Library;

/* call(runtime, operation, arguments) returns the answer. `self` is a Library, as bytes. */
static PyObject *call(PyObject *self, PyObject *const *arguments, ptrdiff_t count) {
  if (count != 3) {
    py.PyErr_BadArgument();
    return NULL;
  }
  acs_runtime runtime = py.PyLong_AsUnsignedLongLong(arguments[0]);
  char *addresses, *operation, *text;
  ptrdiff_t size;
  if (py.PyErr_Occurred() || py.PyBytes_AsStringAndSize(self, &addresses, &size) < 0 ||
      py.PyBytes_AsStringAndSize(arguments[1], &operation, NULL) < 0 ||
      py.PyBytes_AsStringAndSize(arguments[2], &text, &size) < 0) {
    return NULL;
  }
  Library library;
  memcpy(&library, addresses, sizeof library);

  size_t answer_size;
  void *thread = py.PyEval_SaveThread();
  char *answer = library.call(runtime, operation, text, (size_t)size, &answer_size);
  py.PyEval_RestoreThread(thread);
  PyObject *result = py.PyBytes_FromStringAndSize(answer, (ptrdiff_t)answer_size);
  library.free(answer);
  return result;
}

PUBLIC PyObject *libacs_python_caller(PyObject *library) {
  static PyMethodDef method = {"call", call, METH_FASTCALL, NULL};
  return py.PyCFunction_NewEx(&method, library, NULL);
}

PUBLIC PyObject *libacs_python_encoder(PyObject *plain) {
  static PyMethodDef method = {"encode", encode, METH_FASTCALL, NULL};
  return py.PyCFunction_NewEx(&method, plain, NULL);
}
