/* Who makes and who reads each value, among the statements of one block. */
#ifndef OPT_MEMORY_SURVEY_H
#define OPT_MEMORY_SURVEY_H

#include "loopnest/program.h"
#include "loopnest/table.h"

typedef struct {
    const value *value;
    int number; /* among the survey's uses */
    int maker;  /* the place of its statement, or -1 if it is from outside */
    int reader_count;
    int *readers; /* places, in order and each once */
    bool escapes; /* it is an output, or goes on to the next pass */
    double bytes; /* of temporary memory: 0 for an output, and for what is from outside */
} value_use;

typedef struct {
    int count;
    value_use **uses;
} use_list;

typedef struct {
    arena *arena;
    block block;
    use_list all;
    use_list *reads, *results; /* by place, each value once */
    table by_value;
} survey;

/* `owner` is the block whose body the statements are to be, or NULL for the program's own. */
survey survey_of(arena *a, const program *p, const repetition *owner, block b);
/* The value is one that the block makes or reads. */
value_use *survey_use(const survey *s, const value *v);
/* NULL if the statement is of another kind. */
nest *survey_nest(const survey *s, int place);
double survey_array_bytes(const array *of);
/* Roughly the most temporary memory that the block holds at once, with that of its inner blocks. */
double survey_peak(const survey *s, const program *p);
/* The same for what the statement needs inside itself. */
double survey_inner_peak(arena *a, const program *p, const statement *own);
/* Whether the passes of this folder may rewrite the statement's body. Those that are reversed have snapshots instead.
 */
bool survey_enters(const statement *own);

#endif
