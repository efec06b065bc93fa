/* Adds up arguments that each prove some reloads, without counting any transfer twice.
 *
 * The transfers are sorted into accounts: the moves of one family's partial sums, or the reloads of some root words and
 * their images. An argument claims a part of each account that it draws on. If the arguments are taken with shares such
 * that no account is claimed more than once in all, their bytes add up. A linear program finds the best shares. */
#ifndef HBL_PROGRAM_LEDGER_H
#define HBL_PROGRAM_LEDGER_H

#include "hbl/program/classes.h"

/* Its accounts are known once the ledger is closed. */
typedef struct {
    double part;
    int account_count;
    int *accounts;
} claim;

typedef struct {
    int count;
    const claim **items;
} claim_list;

typedef struct {
    arena *arena;                /* of the claims, which outlive the dataflow */
    const word_classes *classes; /* until it is closed */
    struct root_claims *by_root;
    int account_count;
    long double *words; /* for each account of root words, at least as many as are claimed */
} ledger;

ledger ledger_open(arena *a, const word_classes *c);
/* False if isl failed, and then no claim can be trusted. */
bool ledger_close(ledger *l);

/* The reloads of the sums of the node's family. They are half of its account, since each has a store. */
const claim *ledger_claim_sums(const ledger *l, const flow_node *n);
/* The reloads of the classes of the root words that the map leads to. Leaves the map alone. */
const claim *ledger_claim_roots(ledger *l, isl_union_map *to_roots);
/* Every load and store of the node's words and of its partial sums. */
const claim *ledger_claim_whole(ledger *l, const flow_node *n);

void claims_add(arena *a, claim_list *list, const claim *c);
bool claims_meet(const claim *first, const claim *second);

/* What one argument proves at one capacity. */
typedef struct {
    long double bytes; /* beyond the inputs and outputs */
    claim_list claims;
    const char *name;
    const char *formula; /* the leading terms; NULL if there are none */
    long double formula_bytes;
    const char *proof; /* NULL unless it was asked for */
    double share;
} argument;

/* The arguments at one capacity. */
typedef struct {
    arena *arena;
    int64_t capacity_bytes;
    int unit; /* the bytes that a formula counts as 1 */
    bool explains, cut_short;
    int count;
    argument *items;
} argument_list;

/* Keeps it only if it proves something. */
void arguments_add(argument_list *list, argument made);
/* Sets their shares, and gives the bytes that they prove together. Without `counts_stores`, only loads are traffic. */
long double ledger_share_out(const ledger *l, argument_list *list, bool counts_stores);

#endif
