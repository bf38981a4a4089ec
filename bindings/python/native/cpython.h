/* The part of CPython's stable ABI that this folder uses. _speedups.py hands over the addresses,
 * so one build serves every version, and needs neither Python's headers nor its library. */
#ifndef LIBACS_CPYTHON_H
#define LIBACS_CPYTHON_H

#include <stddef.h>

typedef struct PyObject PyObject;
typedef PyObject *(*FastFunction)(PyObject *self, PyObject *const *arguments, ptrdiff_t count);

typedef struct {
  const char *name;
  FastFunction function;
  int flags;
  const char *doc;
} PyMethodDef;

#define METH_FASTCALL 0x80
#define Py_DTSF_ADD_DOT_0 0x02
#define Py_TPFLAGS_LONG_SUBCLASS (1UL << 24)
#define Py_TPFLAGS_LIST_SUBCLASS (1UL << 25)
#define Py_TPFLAGS_TUPLE_SUBCLASS (1UL << 26)
#define Py_TPFLAGS_UNICODE_SUBCLASS (1UL << 28)
#define Py_TPFLAGS_DICT_SUBCLASS (1UL << 29)

#define EACH_OBJECT(OBJECT) \
  OBJECT(_Py_NoneStruct)    \
  OBJECT(_Py_TrueStruct)    \
  OBJECT(_Py_FalseStruct)   \
  OBJECT(PyDict_Type)       \
  OBJECT(PyFloat_Type)      \
  OBJECT(PyList_Type)       \
  OBJECT(PyLong_Type)       \
  OBJECT(PyTuple_Type)      \
  OBJECT(PyUnicode_Type)

#define EACH_FUNCTION(FUNCTION)                                                  \
  FUNCTION(int, PyBytes_AsStringAndSize, PyObject *, char **, ptrdiff_t *)       \
  FUNCTION(PyObject *, PyBytes_FromStringAndSize, const char *, ptrdiff_t)       \
  FUNCTION(PyObject *, PyCFunction_NewEx, PyMethodDef *, PyObject *, PyObject *) \
  FUNCTION(int, PyDict_Next, PyObject *, ptrdiff_t *, PyObject **, PyObject **)  \
  FUNCTION(ptrdiff_t, PyDict_Size, PyObject *)                                   \
  FUNCTION(int, PyErr_BadArgument, void)                                         \
  FUNCTION(void, PyErr_Clear, void)                                              \
  FUNCTION(PyObject *, PyErr_NoMemory, void)                                     \
  FUNCTION(PyObject *, PyErr_Occurred, void)                                     \
  FUNCTION(void, PyEval_RestoreThread, void *)                                   \
  FUNCTION(void *, PyEval_SaveThread, void)                                      \
  FUNCTION(double, PyFloat_AsDouble, PyObject *)                                 \
  FUNCTION(PyObject *, PyList_GetItem, PyObject *, ptrdiff_t)                    \
  FUNCTION(ptrdiff_t, PyList_Size, PyObject *)                                   \
  FUNCTION(long long, PyLong_AsLongLongAndOverflow, PyObject *, int *)           \
  FUNCTION(unsigned long long, PyLong_AsUnsignedLongLong, PyObject *)            \
  FUNCTION(void, PyMem_Free, void *)                                             \
  FUNCTION(char *, PyOS_double_to_string, double, char, int, int, int *)         \
  FUNCTION(PyObject *, PyObject_CallFunctionObjArgs, PyObject *, ...)            \
  FUNCTION(PyObject *, PyObject_Type, PyObject *)                                \
  FUNCTION(PyObject *, PyTuple_GetItem, PyObject *, ptrdiff_t)                   \
  FUNCTION(ptrdiff_t, PyTuple_Size, PyObject *)                                  \
  FUNCTION(unsigned long, PyType_GetFlags, PyObject *)                           \
  FUNCTION(int, PyType_IsSubtype, PyObject *, PyObject *)                        \
  FUNCTION(const char *, PyUnicode_AsUTF8AndSize, PyObject *, ptrdiff_t *)       \
  FUNCTION(void, Py_DecRef, PyObject *)                                          \
  FUNCTION(void, Py_IncRef, PyObject *)

#define DECLARE_OBJECT(name) PyObject *name;
#define DECLARE_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
  EACH_OBJECT(DECLARE_OBJECT)
  EACH_FUNCTION(DECLARE_FUNCTION)
} CPython;

extern CPython py;

/* encode(value, converter) returns JSON as bytes. `plain` is the encoder of _json.py. */
PyObject *encode(PyObject *plain, PyObject *const *arguments, ptrdiff_t count);

#endif
