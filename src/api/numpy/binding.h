/* What the Python package calls on NumPy's own objects, where Python would take longer than the arithmetic. These
 * functions are private to that package. They need no header of Python's, so one wheel serves every version. */
#ifndef API_NUMPY_BINDING_H
#define API_NUMPY_BINDING_H

#include "hbltile.h"

typedef struct python_object python_object;

/* Functions of CPython's stable ABI and of NumPy's, and objects that stay alive. python/hbltile/_native.py fills it. */
typedef struct {
    ptrdiff_t (*tuple_size)(python_object *tuple);
    python_object *(*tuple_item)(python_object *tuple, ptrdiff_t place);
    const char *(*utf8)(python_object *string, ptrdiff_t *length);
    void (*clear_error)(void);
    void *(*release_lock)(void);
    void (*take_lock)(void *state);
    void (*hold)(python_object *object);
    void (*drop)(python_object *object);
    ptrdiff_t (*dict_size)(python_object *dict);
    python_object *(*dict_item)(python_object *dict, const char *key);
    int (*dict_add)(python_object *dict, const char *key, python_object *item);
    python_object *(*new_array)(python_object *type, int rank, const int64_t *shape, int type_number,
                                const int64_t *strides, void *data, int item_bytes, int is_fortran,
                                python_object *owner);
    python_object *(*set_allocator)(python_object *capsule);
    python_object *array_type, *allocator, *no, *yes;

    int64_t recycled_bytes; /* a result of so many, or more, takes its memory from `allocator` */
    double most_cycles;     /* a longer run is left to the caller */
    double patience;        /* the share of hbltile_contraction_runs_to_repay after which a call counts as hot */
} python_host;

/* `call` is a tuple of subscripts and their operands, and the caller holds the interpreter's lock. Gives the result, in
 * NumPy's order K or else C. It gives `yes` for a call that has come so often that it should be compiled, and `no` for
 * all but a contraction of aligned arrays in one precision, with a letter for each axis and for each of the result's.
 */
HBLTILE_API python_object *hbltile_numpy_einsum(const python_host *host, python_object *call, int keeps_order);
/* Frees that function's plans, and gives their number. */
HBLTILE_API int hbltile_numpy_forget(void);

typedef struct {
    const hbltile_program *program;
    hbltile_kernel *kernel;
    hbltile_diag *diag;
    const char *is_given; /* 1 or 0 for each input */
} python_call;

/* Runs the kernel on a dict of inputs, adds new arrays to the dict of `results`, and gives the status. It gives -1
 * unless the outputs are dense and of usual types, and the dict has just the given inputs, as arrays that the kernel
 * can read in place. */
HBLTILE_API int hbltile_numpy_call(const python_host *host, const python_call *call, python_object *given,
                                   python_object *results);

/* A PyDataMem_Handler that keeps freed arrays for later ones, since a fresh page can cost more than its arithmetic. */
HBLTILE_API const void *hbltile_numpy_allocator(void);
/* Frees what it keeps. */
HBLTILE_API void hbltile_numpy_release(void);

#endif
