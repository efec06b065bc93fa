/* Which write gives each read its value, among some consecutive statements. */
#ifndef CFRONT_TRANSLATE_FLOW_H
#define CFRONT_TRANSLATE_FLOW_H

#include "cfront/scop/scop.h"

/* Accesses are joined in a web if one may read what the other wrote, or if one reduction has both. */
typedef struct {
    int web;           /* one of its accesses */
    int private_depth; /* at the web's own access: no value of the web leaves a pass of so many outer loops */
    bool may_be_fed;   /* it may read a value from before the statements */
    isl_set *fed;      /* the elements of which it surely does; NULL for a write */
    isl_set *last;     /* the runs of a write that may leave an element's last value; NULL for a read */
    isl_set *left;     /* the elements whose last value it surely leaves; likewise */
} access_flow;

/* One for each of the scop's accesses, though only those of the statements are filled in. */
access_flow *c_flow_of(const scop *s, int first, int end);
void c_flow_release(const scop *s, access_flow *flow);

/* From the runs of an access to vectors whose lexicographic order is that of time. */
isl_map *c_time_of(const scop *s, const c_access *x);

#endif
