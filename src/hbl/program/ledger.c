/* Account k is that of family k's partial sums, for each node k. Those of root words follow. */
#include "hbl/program/ledger.h"

#include "hbl/lp.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_COMPARED_CLAIMS = 48, /* past this, all words of a root have one account */
    MAX_LP_ARGUMENTS = 1024   /* past this, the arguments take what is left in turn, the largest first */
};

/* Far above the rounding of the sums here. */
static const long double margin = 1e-12L;

typedef struct {
    claim *claim;
    isl_set *words; /* NULL for all */
    int leader;     /* an entry whose words overlap, or itself */
    int account;
} root_entry;

struct root_claims {
    int count;
    root_entry *entries;
};

ledger ledger_open(arena *a, const word_classes *c)
{
    return (ledger){.arena = a,
                    .classes = c,
                    .by_root = ARENA_NEW(c->flow->arena, struct root_claims, c->flow->count),
                    .account_count = c->flow->count,
                    .words = NULL};
}

static claim *new_claim(const ledger *l, double part)
{
    return ARENA_COPY(l->arena, (&(claim){.part = part}), 1);
}

static void add_account(arena *a, claim *c, int account)
{
    for (int k = 0; k < c->account_count; k++)
        if (c->accounts[k] == account)
            return;
    *ARENA_PUSH(a, c->accounts, c->account_count) = account;
}

static void add_entry(ledger *l, claim *c, const flow_node *root, isl_set *words)
{
    struct root_claims *all = &l->by_root[root->number];
    const root_entry entry = {c, words, all->count, 0};
    *ARENA_PUSH(l->classes->flow->arena, all->entries, all->count) = entry;
}

const claim *ledger_claim_sums(const ledger *l, const flow_node *n)
{
    claim *c = new_claim(l, 0.5);
    add_account(l->arena, c, l->classes->of[n->number].family);
    return c;
}

const claim *ledger_claim_roots(ledger *l, isl_union_map *to_roots)
{
    claim *c = new_claim(l, 1);
    const flow_pieces pieces = flow_pieces_of(l->classes->flow->arena, to_roots);
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++)
        add_entry(l, c, p->node, isl_set_coalesce(isl_map_range(p->map)));
    return c;
}

const claim *ledger_claim_whole(ledger *l, const flow_node *n)
{
    const node_classes *own = &l->classes->of[n->number];
    claim *c = new_claim(l, 1);
    add_account(l->arena, c, own->family);
    add_entry(l, c, n, NULL);

    const flow_pieces pieces = flow_pieces_of(l->classes->flow->arena, own->roots);
    for (const flow_piece *p = pieces.items; p != pieces.items + pieces.count; p++)
        add_entry(l, c, p->node, NULL);
    flow_pieces_release(pieces);
    return c;
}

static int leader_of(const struct root_claims *all, int k)
{
    while (all->entries[k].leader != k)
        k = all->entries[k].leader;
    return k;
}

static void join_overlapping(struct root_claims *all)
{
    for (int k = 0; k < all->count; k++)
        for (int earlier = 0; all->entries[k].words && earlier < k; earlier++) {
            if (!all->entries[earlier].words || leader_of(all, earlier) == leader_of(all, k))
                continue;
            if (all->count > MAX_COMPARED_CLAIMS ||
                isl_set_is_disjoint(all->entries[earlier].words, all->entries[k].words) != isl_bool_true)
                all->entries[leader_of(all, k)].leader = leader_of(all, earlier);
        }
}

/* An entry for all words leads an account of its own too, so that two such entries meet. */
static void open_accounts(ledger *l, struct root_claims *all, int *counted)
{
    arena *a = l->arena;
    join_overlapping(all);
    const int first = l->account_count;
    for (int k = 0; k < all->count; k++) {
        if (leader_of(all, k) != k)
            continue;
        isl_set *words = isl_set_copy(all->entries[k].words);
        for (int other = 0; other < all->count; other++)
            if (other != k && leader_of(all, other) == k)
                words = isl_set_coalesce(isl_set_union(words, isl_set_copy(all->entries[other].words)));
        all->entries[k].account = l->account_count++;
        *ARENA_PUSH(a, l->words, *counted) = words ? set_count_at_most(l->classes->flow->arena, words) : 0;
    }

    for (root_entry *e = all->entries; e != all->entries + all->count; e++) {
        add_account(a, e->claim, all->entries[leader_of(all, (int)(e - all->entries))].account);
        for (int account = first; !e->words && account < l->account_count; account++)
            add_account(a, e->claim, account);
    }
    for (root_entry *e = all->entries; e != all->entries + all->count; e++)
        isl_set_free(e->words);
}

bool ledger_close(ledger *l)
{
    const dataflow *flow = l->classes->flow;
    int counted = 0;
    for (int k = 0; k < flow->count; k++)
        *ARENA_PUSH(l->arena, l->words, counted) = 0;
    for (int k = 0; k < flow->count; k++)
        open_accounts(l, &l->by_root[k], &counted);
    l->classes = NULL;
    return !flow_failed(flow);
}

void claims_add(arena *a, claim_list *list, const claim *c)
{
    *ARENA_PUSH(a, list->items, list->count) = c;
}

bool claims_meet(const claim *first, const claim *second)
{
    for (int k = 0; k < first->account_count; k++)
        for (int other = 0; other < second->account_count; other++)
            if (first->accounts[k] == second->accounts[other])
                return true;
    return false;
}

void arguments_add(argument_list *list, argument made)
{
    if (made.bytes > 0 && isfinite(made.bytes))
        *ARENA_PUSH(list->arena, list->items, list->count) = made;
}

/* The parts of the accounts that the arguments claim. Within one argument, claims on an account are on different
 * transfers. */
typedef struct {
    int count;
    struct account_use {
        int argument;
        double part;
    } * uses;
} account_uses;

static double part_of(const claim *c, bool counts_stores)
{
    return counts_stores ? c->part : 1;
}

static account_uses *uses_of(arena *a, const ledger *l, const argument_list *list, bool counts_stores)
{
    account_uses *by_account = ARENA_NEW(a, account_uses, l->account_count);
    for (int k = 0; k < list->count; k++)
        for (int item = 0; item < list->items[k].claims.count; item++) {
            const claim *c = list->items[k].claims.items[item];
            for (const int *account = c->accounts; account != c->accounts + c->account_count; account++) {
                account_uses *u = &by_account[*account];
                if (!u->count || u->uses[u->count - 1].argument != k)
                    ARENA_PUSH(a, u->uses, u->count)->argument = k;
                u->uses[u->count - 1].part = fmax(u->uses[u->count - 1].part, part_of(c, counts_stores));
            }
        }
    return by_account;
}

static double claimed(const account_uses *u, const argument_list *list)
{
    double sum = 0;
    for (int k = 0; k < u->count; k++)
        sum += u->uses[k].part * list->items[u->uses[k].argument].share;
    return sum;
}

static int by_falling_bytes(const void *left, const void *right)
{
    const argument *x = left, *y = right;
    return (x->bytes < y->bytes) - (x->bytes > y->bytes);
}

/* Starts from shares of 1, and leaves them so if nothing is contested or the program is too large. */
static void propose_shares(arena *a, const ledger *l, const account_uses *by_account, argument_list *list)
{
    double *objective = ARENA_NEW(a, double, list->count), *upper = ARENA_NEW(a, double, list->count);
    long double most = 0;
    for (int k = 0; k < list->count; k++)
        most = fmaxl(most, list->items[k].bytes);
    for (int k = 0; k < list->count; k++) {
        list->items[k].share = upper[k] = 1;
        objective[k] = (double)(list->items[k].bytes / most);
    }
    if (list->count > MAX_LP_ARGUMENTS)
        return;

    lp problem = {.arena = a, .column_count = list->count, .objective = objective, .upper = upper};
    for (const account_uses *u = by_account; u != by_account + l->account_count; u++) {
        if (claimed(u, list) <= 1)
            continue;
        double *row = ARENA_NEW(a, double, list->count);
        for (int k = 0; k < u->count; k++)
            row[u->uses[k].argument] = u->uses[k].part;
        lp_add_row(&problem, row, 1);
    }

    lp_solution best;
    if (problem.row_count && lp_solve(&problem, false, &best))
        for (int k = 0; k < list->count; k++)
            list->items[k].share = fmin(fmax(best.x[k], 0), 1);
}

/* Whatever was proposed, no account may end overdrawn. */
static void take_what_is_left(arena *a, const ledger *l, argument_list *list, bool counts_stores)
{
    double *drawn = ARENA_NEW(a, double, l->account_count), *before = ARENA_NEW(a, double, l->account_count);
    for (argument *x = list->items; x != list->items + list->count; x++) {
        const claim *const *first = x->claims.items, *const *end = first + x->claims.count;
        for (const claim *const *c = first; c != end; c++)
            for (const int *account = (*c)->accounts; account != (*c)->accounts + (*c)->account_count; account++) {
                before[*account] = drawn[*account];
                x->share = fmax(fmin(x->share, (1 - drawn[*account]) / part_of(*c, counts_stores)), 0);
            }
        for (const claim *const *c = first; c != end; c++)
            for (const int *account = (*c)->accounts; account != (*c)->accounts + (*c)->account_count; account++)
                drawn[*account] = fmax(drawn[*account], before[*account] + (x->share * part_of(*c, counts_stores)));
    }
}

long double ledger_share_out(const ledger *l, argument_list *list, bool counts_stores)
{
    if (list->count > MAX_LP_ARGUMENTS)
        qsort(list->items, (size_t)list->count, sizeof *list->items, by_falling_bytes);

    arena scratch = {0};
    const account_uses *by_account = uses_of(&scratch, l, list, counts_stores);
    propose_shares(&scratch, l, by_account, list);

    take_what_is_left(&scratch, l, list, counts_stores);
    arena_free(&scratch);

    long double bytes = 0;
    for (int k = 0; k < list->count; k++)
        bytes += list->items[k].share * list->items[k].bytes;
    return bytes * (1 - margin);
}
