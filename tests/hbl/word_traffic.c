/* Runs a word graph in some legal order, and evicts as Belady does: the word whose next use is the furthest off. */
#include "hbl/word_graph.h"

#include "base/integer.h"

#include <criterion/criterion.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEYS = 8, NEVER = INT_MAX };

typedef struct {
    int64_t keys[MAX_KEYS];
    int step;
} keyed_step;

static int64_t coordinate(const graph_step *s, char name)
{
    if (name == '#')
        return s->statement;
    if (name == 't')
        return s->pass;
    for (int l = 0; s->nest && l < s->nest->loop_count; l++)
        if (s->nest->loops[l].name[0] == name)
            return s->point[l];
    return 0;
}

static keyed_step keyed(const word_graph *g, int step, const char *order)
{
    /* The start of a sum goes with its first term. */
    const graph_step *s = &g->steps[step + (!g->steps[step].nest && step + 1 < g->step_count)];
    keyed_step made = {.step = step};
    int64_t *key = made.keys, sign = 1;
    for (char *rest = (char *)order; *rest; rest++) {
        if (*rest == '/') {
            *key = floor_div(*key, strtol(rest + 1, &rest, 10));
            rest--;
        } else if (*rest == ',') {
            key++;
        } else if (*rest != '+' && *rest != '-' && *rest != ' ') {
            *key += sign * coordinate(s, *rest);
        }
        sign = *rest == '-' ? -1 : 1;
    }
    return made;
}

static int by_keys(const void *left, const void *right)
{
    const keyed_step *x = left, *y = right;
    for (int k = 0; k < MAX_KEYS; k++)
        if (x->keys[k] != y->keys[k])
            return x->keys[k] < y->keys[k] ? -1 : 1;
    return x->step - y->step;
}

/* The steps that wait for a word, as a list through `next`. */
typedef struct {
    const word_graph *graph;
    int *missing; /* by word: its steps that have not run */
    int *first_waiting, *next;
    int count;
    int *order;
} sorter;

static void run_or_wait(sorter *s, int step)
{
    const graph_step *own = &s->graph->steps[step];
    for (const int *w = own->operands; w != own->operands + own->operand_count; w++)
        if (s->missing[*w]) {
            s->next[step] = s->first_waiting[*w];
            s->first_waiting[*w] = step;
            return;
        }
    s->order[s->count++] = step;
}

/* A step whose operands are not complete at its turn runs as soon as they are. */
static int *legal_order(arena *a, const word_graph *g, const char *order)
{
    keyed_step *wished = ARENA_NEW(a, keyed_step, g->step_count);
    for (int step = 0; step < g->step_count; step++)
        wished[step] = keyed(g, step, order);
    qsort(wished, (size_t)g->step_count, sizeof *wished, by_keys);

    sorter s = {g, ARENA_NEW(a, int, g->word_count), ARENA_NEW(a, int, g->word_count), ARENA_NEW(a, int, g->step_count),
                0, ARENA_NEW(a, int, g->step_count)};
    for (int w = 0; w < g->word_count; w++) {
        s.missing[w] = g->words[w].step_count;
        s.first_waiting[w] = -1;
    }
    for (int k = 0, done = 0; k < g->step_count; k++)
        for (run_or_wait(&s, wished[k].step); done < s.count; done++) {
            const int target = g->steps[s.order[done]].target;
            for (int step = --s.missing[target] ? -1 : s.first_waiting[target], after; step >= 0; step = after) {
                after = s.next[step];
                run_or_wait(&s, step);
            }
        }
    cr_assert(s.count == g->step_count);
    return s.order;
}

typedef struct {
    const word_graph *graph;
    int count;
    int *resident;
    int *next_use; /* by word */
    bool *is_resident, *is_dirty, *exists;
    int64_t room, moved;
} memory;

static void evict(memory *m, int place)
{
    const int word = m->resident[place];
    const graph_word *w = &m->graph->words[word];
    m->moved += m->is_dirty[word] && (w->is_output || m->next_use[word] != NEVER) ? w->bytes : 0;
    m->is_resident[word] = m->is_dirty[word] = false;
    m->room += w->bytes;
    m->resident[place] = m->resident[--m->count];
}

static void bring(memory *m, int word, int now)
{
    const graph_word *w = &m->graph->words[word];
    if (m->is_resident[word])
        return;
    while (m->room < w->bytes) {
        int furthest = 0;
        for (int k = 1; k < m->count; k++)
            furthest = m->next_use[m->resident[k]] > m->next_use[m->resident[furthest]] ? k : furthest;
        cr_assert(m->count && m->next_use[m->resident[furthest]] > now, "one step does not fit");
        evict(m, furthest);
    }
    m->moved += w->input || m->exists[word] ? w->bytes : 0;
    m->is_resident[word] = m->exists[word] = true;
    m->room -= w->bytes;
    m->resident[m->count++] = word;
}

/* The operands, and then the target. */
static int word_of(const graph_step *s, int k)
{
    return k < s->operand_count ? s->operands[k] : s->target;
}

int64_t word_graph_traffic(arena *a, const word_graph *g, const char *order, int64_t capacity_bytes)
{
    const int *steps = legal_order(a, g, order);
    const int words = g->word_count;
    memory m = {g,
                0,
                ARENA_NEW(a, int, words),
                ARENA_NEW(a, int, words),
                ARENA_NEW(a, bool, words),
                ARENA_NEW(a, bool, words),
                ARENA_NEW(a, bool, words),
                capacity_bytes,
                g->extra_bytes};
    for (int w = 0; w < words; w++)
        m.next_use[w] = NEVER;

    int **later_uses = ARENA_NEW(a, int *, g->step_count);
    for (int now = g->step_count - 1; now >= 0; now--) {
        const graph_step *s = &g->steps[steps[now]];
        later_uses[now] = ARENA_NEW(a, int, s->operand_count + 1);
        for (int k = 0; k <= s->operand_count; k++) {
            later_uses[now][k] = m.next_use[word_of(s, k)];
            m.next_use[word_of(s, k)] = now;
        }
    }

    for (int now = 0; now < g->step_count; now++) {
        const graph_step *s = &g->steps[steps[now]];
        for (int k = 0; k <= s->operand_count; k++)
            bring(&m, word_of(s, k), now);
        m.is_dirty[s->target] = true;
        for (int k = 0; k <= s->operand_count; k++)
            m.next_use[word_of(s, k)] = later_uses[now][k];
    }
    while (m.count)
        evict(&m, 0);
    return m.moved;
}
