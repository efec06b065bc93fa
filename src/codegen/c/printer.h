/* What the parts of the C printer share. Values and helpers are printed from templates, in which
 *
 *   $v  is the vector type      $t  its elements' type   $y  that type's name, as f32   $w  the number of lanes
 *   $m  the type of its masks   $s  the stored type      $n  that type's name           $i  a mask's integers
 *   $o  the operation's name    $O  its operator         $p  x86's letter, s or d       $x  libm's suffix, f or none
 *   $U, $A and $F  the macros for x86's vectors of this width: any, those of AVX or later, and with multiply-adds
 *   $W  the macro for their arithmetic on 16 bits
 *   $c  the constraint for such a register   $I  the multiply-add that does the operation   $f  the helper's own name
 *   $L  the instruction that loads stored elements as 32 bits each      $l  the type of those
 *   $[a|b]  `a` once for each lane, with the lane's number for each `#`, and `b` between them
 *   @name   the name of a helper, which the file gets if it lacks it
 *   $0  operand 0 of the value    $^0  the same, in parentheses unless it is primary    $*2  those from 2 on
 *   $T  the type of operand 0 */
#ifndef CODEGEN_C_PRINTER_H
#define CODEGEN_C_PRINTER_H

#include "codegen/c/print.h"

/* What holds of a use of a template. A part of a helper is left out unless all its traits do. */
typedef enum {
    SCALAR = 1 << 0,
    VECTOR = 1 << 1,
    REGISTER = 1 << 2, /* it is as wide as one of x86's */
    BYTES_16 = 1 << 3,
    BYTES_32 = 1 << 4,
    BYTES_64 = 1 << 5,
    SAME_TYPE = 1 << 6, /* is stored */
    NARROWER = 1 << 7,
    WIDER = 1 << 8,
    EXTREME = 1 << 9, /* the operation is max or min */
    ARITHMETIC = 1 << 10,
    REVERSED = 1 << 11, /* it subtracts its first operand from its second */
    FORWARD = 1 << 12,
    REALS = 1 << 13, /* are computed with */
    INTEGERS = 1 << 14,
    UNCODED = 1 << 15, /* C's own conversion serves between the stored type and that one */
    CODED = 1 << 16,   /* it does not; none of SAME_TYPE, NARROWER and WIDER then holds */
    STORES_HALF = 1 << 17,
    STORES_INTEGER = 1 << 18,
    STORES_TRUTH = 1 << 19,
    STORES_UPPER_HALF = 1 << 20, /* of a float */
    STORES_F16 = 1 << 21,
    EXTENDS = 1 << 22 /* one instruction of x86 loads a register of such elements, as 32 bits each */
} trait;

typedef struct {
    dtype type, stored;
    int lanes;
    expr_kind operation;
    form_value value; /* NULL in a helper */
    const char *own_name;
} template_use;

typedef struct {
    arena *arena; /* for what does not outlive the printing */
    c_file *file;
    const form_module *module;
    const char **names; /* of the current function's variables */
} printer;

typedef struct {
    unsigned traits;
    const char *source;
} helper_part;

enum { MAX_HELPER_PARTS = 10 };

typedef struct {
    const char *key, *name; /* the name is a template */
    helper_part parts[MAX_HELPER_PARTS];
    void (*write)(const printer *p, text *out, const template_use *use); /* what follows the parts, or NULL */
} helper;

extern const helper c_helpers[];

void c_append(text *out, const char *bytes, size_t length);
void c_put(text *out, const char *string);
void c_put_lines(text *out, const char *const *lines); /* up to a NULL */
void c_put_integer(text *out, int64_t integer);
void c_expand(const printer *p, text *out, const char *source, const template_use *use);
/* Writes the helper with this key, unless the file has it, and gives its name. */
const char *c_require(const printer *p, const char *key, const template_use *use);
/* The macro that x86 compilers define when they may use vectors of so many bytes. */
const char *c_unit_macro(int bytes);

/* Without its length, and without `restrict`. */
void c_print_type(const printer *p, text *out, form_type type);
void c_print_value(const printer *p, text *out, form_value value);
/* In parentheses, unless it is primary. */
void c_print_primary(const printer *p, text *out, form_value value);

#endif
