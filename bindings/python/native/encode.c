/* Writes the ordinary values of a snapshot as JSON. Whatever is unusual goes to the plain encoder,
 * so that alone decides how it converts, or why it cannot.
 *
 * Each function returns false once a Python error is set. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "cpython.h"

/* This keeps the stack small, and leaves a value that contains itself to the plain encoder. */
enum { MAX_DEPTH = 48 };

typedef struct {
  char *text;
  size_t size, capacity;
  PyObject *plain, *converter;
  char first_text[2048];
} Writer;

static bool grow(Writer *w, size_t more) {
  bool is_first = w->text == w->first_text;
  size_t capacity = 2 * (w->size + more);
  char *text = realloc(is_first ? NULL : w->text, capacity);
  if (text == NULL) {
    py.PyErr_NoMemory();
    return false;
  }
  if (is_first) {
    memcpy(text, w->first_text, w->size);
  }
  w->text = text;
  w->capacity = capacity;
  return true;
}

static bool reserve(Writer *w, size_t more) {
  return more <= w->capacity - w->size || grow(w, more);
}

static bool append(Writer *w, const char *text, size_t size) {
  if (!reserve(w, size)) {
    return false;
  }
  memcpy(w->text + w->size, text, size);
  w->size += size;
  return true;
}

static bool append_text(Writer *w, const char *text) { return append(w, text, strlen(text)); }

static bool write_plainly(Writer *w, PyObject *value) {
  PyObject *written = py.PyObject_CallFunctionObjArgs(w->plain, value, w->converter, NULL);
  char *text;
  ptrdiff_t size;
  bool ok = written != NULL && py.PyBytes_AsStringAndSize(written, &text, &size) == 0 &&
            append(w, text, (size_t)size);
  py.Py_DecRef(written);
  return ok;
}

typedef unsigned char Block __attribute__((vector_size(16)));

static bool needs_escape(const char *from) {
  Block block;
  memcpy(&block, from, sizeof block);
  Block special = (Block)((block < ' ') | (block == '"') | (block == '\\'));
  uint64_t halves[2];
  memcpy(halves, &special, sizeof halves);
  return (halves[0] | halves[1]) != 0;
}

typedef struct {
  char text[7];
  unsigned char size;
} Spelling;

/* A table spares a branch for each escape, which no processor could predict. */
static Spelling spellings[256];

__attribute__((constructor)) static void fill_spellings(void) {
  for (int byte = 0; byte < 256; byte++) {
    spellings[byte] = (Spelling){{(char)byte}, 1};
  }
  for (int byte = 0; byte < ' '; byte++) {
    spellings[byte] =
        (Spelling){{'\\', 'u', '0', '0', "01"[byte / 16], "0123456789abcdef"[byte % 16]}, 6};
  }
  for (const char *pair = "\"\"\\\\\nn\tt\rr\bb\ff"; *pair != '\0'; pair += 2) {
    spellings[(unsigned char)pair[0]] = (Spelling){{'\\', pair[1]}, 2};
  }
}

/* There must be room for a whole Spelling for each byte. */
static char *write_spelt(char *to, const char *from, size_t size) {
  for (size_t i = 0; i < size; i++) {
    const Spelling *spelling = &spellings[(unsigned char)from[i]];
    memcpy(to, spelling, sizeof *spelling);
    to += spelling->size;
  }
  return to;
}

static char *write_escaped(char *to, const char *from, size_t size) {
  for (; size >= sizeof(Block); from += sizeof(Block), size -= sizeof(Block)) {
    if (needs_escape(from)) {
      to = write_spelt(to, from, sizeof(Block));
    } else {
      memcpy(to, from, sizeof(Block));
      to += sizeof(Block);
    }
  }
  return write_spelt(to, from, size);
}

static bool write_string(Writer *w, PyObject *value) {
  enum { PIECE = 1024 };
  ptrdiff_t size;
  const char *from = py.PyUnicode_AsUTF8AndSize(value, &size);
  if (from == NULL) { /* It has a surrogate. */
    py.PyErr_Clear();
    return write_plainly(w, value);
  }
  if (!append_text(w, "\"")) {
    return false;
  }
  for (ptrdiff_t at = 0; at < size; at += PIECE) {
    size_t piece = (size_t)(size - at < PIECE ? size - at : PIECE);
    if (!reserve(w, piece * sizeof(Spelling))) {
      return false;
    }
    w->size = (size_t)(write_escaped(w->text + w->size, from + at, piece) - w->text);
  }
  return append_text(w, "\"");
}

static bool write_integer(Writer *w, PyObject *value) {
  int overflow;
  long long number = py.PyLong_AsLongLongAndOverflow(value, &overflow);
  if (overflow != 0) {
    return write_plainly(w, value);
  }
  char digits[24];
  char *start = digits + sizeof digits;
  unsigned long long rest = number < 0 ? -(unsigned long long)number : (unsigned long long)number;
  do {
    *--start = (char)('0' + (rest % 10));
    rest /= 10;
  } while (rest != 0);
  if (number < 0) {
    *--start = '-';
  }
  return append(w, start, (size_t)(digits + sizeof digits - start));
}

static bool write_float(Writer *w, PyObject *value) {
  double number = py.PyFloat_AsDouble(value);
  if (!isfinite(number)) {
    return write_plainly(w, value);
  }
  char *text = py.PyOS_double_to_string(number, 'r', 0, Py_DTSF_ADD_DOT_0, NULL);
  bool ok = text != NULL && append_text(w, text);
  py.PyMem_Free(text);
  return ok;
}

/* The value keeps its type alive. */
static PyObject *type_of(PyObject *value) {
  PyObject *type = py.PyObject_Type(value);
  py.Py_DecRef(type);
  return type;
}

static bool is_string(PyObject *type) {
  return type == py.PyUnicode_Type || (py.PyType_GetFlags(type) & Py_TPFLAGS_UNICODE_SUBCLASS);
}

static bool write_value(Writer *w, PyObject *value, int depth);

typedef struct {
  PyObject *key, *value;
} Member;

static bool write_members(Writer *w, const Member *members, size_t count, int depth) {
  bool ok = append_text(w, "{");
  for (size_t i = 0; ok && i < count; i++) {
    ok = (i == 0 || append_text(w, ",")) && write_string(w, members[i].key) &&
         append_text(w, ":") && write_value(w, members[i].value, depth);
  }
  return ok && append_text(w, "}");
}

/* The members are taken first. A dict that changed while it was read could skip some. */
static bool write_object(Writer *w, PyObject *value, int depth) {
  enum { FEW = 8 };
  Member few[FEW];
  size_t size = (size_t)py.PyDict_Size(value), count = 0;
  Member *members = size <= FEW ? few : malloc(size * sizeof *members);
  if (members == NULL) {
    py.PyErr_NoMemory();
    return false;
  }
  Member next;
  ptrdiff_t at = 0;
  while (count < size && py.PyDict_Next(value, &at, &next.key, &next.value) &&
         is_string(type_of(next.key))) {
    py.Py_IncRef(next.key);
    py.Py_IncRef(next.value);
    members[count++] = next;
  }
  bool ok = count == size ? write_members(w, members, count, depth) : write_plainly(w, value);
  for (size_t i = 0; i < count; i++) {
    py.Py_DecRef(members[i].key);
    py.Py_DecRef(members[i].value);
  }
  if (members != few) {
    free(members);
  }
  return ok;
}

static bool write_array(Writer *w, PyObject *value, bool is_list, int depth) {
  bool ok = append_text(w, "[");
  /* A converter can change a list's length. */
  for (ptrdiff_t at = 0; ok && at < (is_list ? py.PyList_Size : py.PyTuple_Size)(value); at++) {
    PyObject *element = (is_list ? py.PyList_GetItem : py.PyTuple_GetItem)(value, at);
    ok = (at == 0 || append_text(w, ",")) && write_value(w, element, depth);
  }
  return ok && append_text(w, "]");
}

static bool write_converted(Writer *w, PyObject *value, int depth) {
  PyObject *converted = py.PyObject_CallFunctionObjArgs(w->converter, value, NULL);
  bool ok = converted != NULL && write_value(w, converted, depth);
  py.Py_DecRef(converted);
  return ok;
}

static bool extends_json_type(PyObject *type) {
  unsigned long flags = Py_TPFLAGS_LONG_SUBCLASS | Py_TPFLAGS_LIST_SUBCLASS |
                        Py_TPFLAGS_TUPLE_SUBCLASS | Py_TPFLAGS_DICT_SUBCLASS;
  return (py.PyType_GetFlags(type) & flags) || py.PyType_IsSubtype(type, py.PyFloat_Type);
}

static bool write_held(Writer *w, PyObject *value, int depth) {
  PyObject *type = type_of(value);
  if (is_string(type)) {
    return write_string(w, value);
  }
  if (type == py.PyLong_Type) {
    return write_integer(w, value);
  }
  if (type == py.PyFloat_Type) {
    return write_float(w, value);
  }
  if (depth == MAX_DEPTH) {
    return write_plainly(w, value);
  }
  if (type == py.PyDict_Type) {
    return write_object(w, value, depth + 1);
  }
  if (type == py.PyList_Type || type == py.PyTuple_Type) {
    return write_array(w, value, type == py.PyList_Type, depth + 1);
  }
  return extends_json_type(type) ? write_plainly(w, value) : write_converted(w, value, depth + 1);
}

static bool write_value(Writer *w, PyObject *value, int depth) {
  if (value == py._Py_NoneStruct) {
    return append_text(w, "null");
  }
  if (value == py._Py_TrueStruct || value == py._Py_FalseStruct) {
    return append_text(w, value == py._Py_TrueStruct ? "true" : "false");
  }
  /* A converter, or another thread while one runs, can take the value out of its container. */
  py.Py_IncRef(value);
  bool ok = write_held(w, value, depth);
  py.Py_DecRef(value);
  return ok;
}

PyObject *encode(PyObject *plain, PyObject *const *arguments, ptrdiff_t count) {
  if (count != 2) {
    py.PyErr_BadArgument();
    return NULL;
  }
  Writer w;
  w.text = w.first_text;
  w.size = 0;
  w.capacity = sizeof w.first_text;
  w.plain = plain;
  w.converter = arguments[1];
  bool ok = write_value(&w, arguments[0], 0);
  PyObject *written = ok ? py.PyBytes_FromStringAndSize(w.text, (ptrdiff_t)w.size) : NULL;
  if (w.text != w.first_text) {
    free(w.text);
  }
  return written;
}
