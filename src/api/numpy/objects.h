/* NumPy's arrays of the usual types. */
#ifndef API_NUMPY_OBJECTS_H
#define API_NUMPY_OBJECTS_H

#include "api/numpy/binding.h"

#include <stdbool.h>

/* The first fields of PyArray_Descr and PyArrayObject, and their constants, which NumPy 1 and 2 share. */
typedef struct {
    ptrdiff_t references;
    python_object *type, *scalar_type;
    char kind, letter, byte_order, flags;
    int number; /* another package's type may have the letter of one of NumPy's, but never its number */
} numpy_type;

typedef struct {
    ptrdiff_t references;
    python_object *type;
    void *data;
    int rank;
    int64_t *shape, *strides;
    python_object *base;
    const numpy_type *element;
    int flags;
} numpy_array;

enum { IN_C_ORDER = 1, IN_FORTRAN_ORDER = 2, ALIGNED = 0x100 };
enum { IS_DOUBLE = 1, IS_COMPLEX = 2 }; /* the bits of a type of floats */
enum { TYPE_I64 = 4, TYPE_I32, TYPE_BOOL, TYPES };

/* -1 unless the object is an aligned array of NumPy's own class, in the machine's order of bytes. */
int numpy_type_of(const python_host *host, const numpy_array *array);
/* NULL if NumPy has refused it. */
python_object *numpy_new_array(const python_host *host, int type, int rank, const int64_t *shape, bool is_fortran);
/* A new reference. */
python_object *python_truth(const python_host *host, bool is_true);

#endif
