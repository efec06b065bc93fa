/* A program's text in the making. It keeps track of the sizes that are in force, and of which name holds which value:
 * a value that is still needed moves to a new name before its own is written. */
#ifndef LANG_SCRIPT_H
#define LANG_SCRIPT_H

#include "base/text.h"
#include "loopnest/def_use.h"
#include "loopnest/table.h"

/* An array of the text. */
typedef struct {
    array array; /* under the name that is printed */
    value view;  /* of that array, for the references of printed nests */
    const value *holds;
    const char *index; /* if it stands for the index of a `for`; the array is then named "value(t)" */
    bool declared, written;
} holder;

typedef struct {
    arena *arena;
    text text;
    const program *program;
    timeline timeline;
    def_use uses;
    int now, *last_uses;
    holder **holders; /* by value id: where it is now */
    holder **homes;   /* by the id of an `inside` value: where each pass starts with it */
    table own;        /* the holders by array */
    table twins;      /* by array */
    table names;      /* the holders by name */
    table sizes;      /* the extents by name; -1 for the indices of open `for` blocks */
    bool typed;       /* some array is not f64, so all say what they are */
    bool sparse;      /* some array is */
} script;

script script_start(arena *a, const program *p);
/* The value's array; or, if that has a symmetry which the value may lack, a twin without it. */
const array *script_array_of(script *s, const value *v);
holder *script_own_holder(script *s, const array *of);
holder *script_new_holder(script *s, const array *like);
/* `implied` says that the next line gives it its whole shape, so that it may need no declaration. */
void script_declare(script *s, holder *h, bool implied);
/* Makes room for a write. What the holder has is kept if an event from `needed_from` on uses it. */
void script_vacate(script *s, holder *h, int needed_from);
void script_bind(script *s, holder *h, const value *v);
/* These two vacate nothing, and bind nothing. */
void script_copy(script *s, holder *to, const holder *from);
void script_fill(script *s, holder *h, double number, const char *assignment);

/* Renames loops whose names are taken, and writes the sizes that they need. */
void script_size_loops(script *s, loop *loops, int count);
/* Takes the name of a sized loop for an open `for`, or gives it back. */
void script_fix_index(script *s, const char *name, bool fixed);

#endif
