/* The types of the kernel form. A number has its own type wherever it is: a pointer's is the storage type, a value's
 * the type computed in, and an accumulator may be wider than both. */
#ifndef CODEGEN_FORM_TYPE_H
#define CODEGEN_FORM_TYPE_H

#include "base/dtype.h"

typedef enum {
    FORM_VOID,
    FORM_BYTE,
    FORM_TRUTH,
    FORM_INT32, /* these two are only stored: integers are computed in 64 bits */
    FORM_UINT32,
    FORM_INDEX,
    FORM_UNSIGNED,
    FORM_NUMBER, /* one, or a vector of them */
    FORM_SPAN,   /* the integers from `begin` to before `end`; as a mask, those lanes */
    FORM_RECORD,
    FORM_FUNCTION /* of any parameters; it is only pointed to */
} form_base;

/* On a device, the memory that a pointer leads to. */
typedef enum { SPACE_PRIVATE, SPACE_GLOBAL, SPACE_SHARED } form_space;

typedef struct {
    form_base base;
    dtype element;  /* of a number */
    int lanes;      /* likewise; 1 for a scalar */
    int pointers;   /* 1 for a pointer to the base, 2 for a pointer to such pointers */
    int length;     /* of an array, which is used as a pointer to its first item */
    bool read_only; /* what a pointer leads to */
    bool unaliased; /* nothing else in the function reaches what this pointer does */
    bool in_memory; /* an array that must not compete for registers */
    form_space space;
    const struct form_record *record;
} form_type;

/* A field without a name is absent, so that a field's number can mean the same in several records. */
typedef struct {
    const char *name;
    form_type type;
} form_field;

typedef struct form_record {
    const char *name;
    int field_count;
    form_field *fields;
} form_record;

#define FORM_TYPE(base_name) ((form_type){.base = FORM_##base_name})

static inline form_type form_vector(dtype element, int lanes)
{
    return (form_type){.base = FORM_NUMBER, .element = element, .lanes = lanes};
}

static inline form_type form_scalar(dtype element)
{
    return form_vector(element, 1);
}

static inline form_type form_record_type(const form_record *record)
{
    return (form_type){.base = FORM_RECORD, .record = record};
}

static inline form_type form_pointer(form_type to)
{
    to.pointers++;
    return to;
}

static inline form_type form_read_only_pointer(form_type to)
{
    to.read_only = true;
    return form_pointer(to);
}

static inline form_type form_unaliased(form_type pointer)
{
    pointer.unaliased = true;
    return pointer;
}

static inline form_type form_in(form_space space, form_type pointer)
{
    pointer.space = space;
    return pointer;
}

static inline form_type form_array(form_type item, int length)
{
    item.length = length;
    return form_pointer(item);
}

/* What a pointer points to. */
static inline form_type form_target(form_type pointer)
{
    return (form_type){pointer.base,
                       pointer.element,
                       pointer.lanes,
                       pointer.pointers - 1,
                       .read_only = pointer.read_only && pointer.pointers > 1,
                       .record = pointer.record};
}

/* Whether only scalars, loads and stores convert between these two, as no vector holds the stored one. */
static inline bool form_converts_by_lanes(dtype one, dtype other)
{
    return one != other && !(dtype_is_plain(one) && dtype_is_plain(other));
}

static inline bool form_type_is(form_type type, form_base base)
{
    return type.base == base && !type.pointers;
}

static inline bool form_type_is_integer(form_type type)
{
    return type.base >= FORM_TRUTH && type.base <= FORM_UNSIGNED && !type.pointers;
}

#endif
