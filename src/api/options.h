/* The options handle. */
#ifndef API_OPTIONS_H
#define API_OPTIONS_H

#include "api/cp_options.h"
#include "api/quantity.h"
#include "io/tns_base.h"

/* For a C file. */
typedef struct {
    const char *path; /* NULL if the program is not one */
    const char *function, *of, *wrt;
    int argument_count;
    const char **arguments; /* for the preprocessor */
} c_options;

/* Zeroed, it holds the defaults. */
struct hbltile_options {
    arena arena;
    int given_count;
    const char **given; /* the names of those that are set, without the switches that are off */
    tns_base index_base;
    /* For parsing. */
    int size_count, shape_count, kept_count;
    size_binding *sizes;
    shape_binding *shapes;
    const char **kept;
    int later_count, stage; /* 0 for the whole program */
    const char **later;
    dtype type;
    bool only_kept, any_extents;
    /* For all that follows. */
    settings settings;
    bool mpi, check; /* `check` is for hbltile_mpi_run */
    cp_options cp;
    c_options c;
};

const hbltile_options *options_or_defaults(const hbltile_options *options);
bool options_has(const hbltile_options *options, const char *name);

#endif
