#include "cfront/translate/pieces.h"

#include "cfront/generic/plain_time.h"
#include "cfront/inspector.h"
#include "cfront/translate/footprint.h"
#include "cfront/translate/integers.h"

#include <math.h>

static const double MIN_TILED_SHARE = 0.05, MAX_INTEGER_SHARE = 0.1;
/* A call of kernels costs as much as about this many points. */
enum { MIN_POINTS = 2048, MIN_POINTS_FOR_THREADS = 1 << 16 };
/* Points for each element of scratch that moves from a register to memory. */
enum { MIN_USES_OF_SCRATCH = 8 };
enum { MAX_COPIED_FOR_A_POINT = 4 };

typedef struct {
    const scop *scop;
    const item_order *order;
    c_layout *layout;
    bool replaces_all;
} planner;

static bool counts_from(const void *context, const dependence *d)
{
    return d->levels >> *(const int *)context;
}

static statement_set statements_of(const scop *s, const c_item *item)
{
    statement_set set = {0};
    for (int k = item->first; k < item->end; k++)
        *ARENA_PUSH(s->arena, set.members, set.count) = k;
    return set;
}

static bool has_loops(const scop *s, statement_set set, int level)
{
    for (int k = 0; k < set.count; k++)
        if (s->statements[set.members[k]].depth > level)
            return true;
    return false;
}

static double work_of(const c_step *step)
{
    double work = !step->nest ? 0 : c_calls_function(step->nest->body) ? INFINITY : (double)nest_box_points(step->nest);
    for (int k = 0; k < step->count; k++)
        work += work_of(&step->steps[k]);
    return work;
}

static bool scratch_pays(const storage_table *table, const c_step *root)
{
    double elements = 0;
    for (int k = 0; k < table->count; k++)
        if (table->items[k]->is_touched && table->items[k]->expanded && !table->items[k]->variable->rank)
            elements += (double)array_elements(&table->items[k]->array);
    return work_of(root) >= MIN_USES_OF_SCRATCH * elements;
}

/* The elements of the largest array that a nest writes and reads elsewhere, which its plan may copy whole. */
static double copied_by(const c_step *step)
{
    const nest *n = step->nest;
    double most = 0;
    for (int r = 1; n && r < n->reference_count; r++)
        if (n->references[r].value == n->references[0].value && !reference_equal(&n->references[r], &n->references[0]))
            most = (double)array_elements(n->references[0].value->array);
    for (int k = 0; k < step->count; k++)
        most = fmax(most, copied_by(&step->steps[k]));
    return most;
}

/* A kernel reads the values from before it, so one that overwrites what it reads needs a second array. */
static bool shifts_pay(const planner *p, translation *t)
{
    for (int k = 0; k < t->set.count; k++)
        for (const dependence *d = p->order->dependences; d < p->order->dependences + p->order->count; d++) {
            const int own = t->set.members[k];
            const loop_set moved = d->levels & ~t->ordered[own];
            if (d->from->statement == own && d->to->statement == own && moved && !d->from->writes &&
                !c_private_copy_pays(p->scop, &p->scop->statements[own], d->to->variable)) {
                t->at = d->to->node->at;
                t->reason =
                    "they overwrite what they read in part of an array, and a copy would cost more than it gains";
                return false;
            }
        }
    if (p->scop->symbols || copied_by(&t->root) <= MAX_COPIED_FOR_A_POINT * work_of(&t->root))
        return true;
    t->at = p->scop->statements[t->set.members[0]].node->at;
    t->reason = "they set a small part of an array from the rest of it, and a copy would cost more than it gains";
    return false;
}

static bool integers_pay(const scop *s, translation *t)
{
    double all = 0, slow = 0;
    for (int k = 0; k < t->set.count; k++) {
        const c_statement *st = &s->statements[t->set.members[k]];
        const double points = set_size(s->arena, st->domain);
        all += points;
        slow += c_integers_slow_kernels(s, st) ? points : 0;
    }
    if (slow <= MAX_INTEGER_SHARE * all)
        return true;
    t->at = s->statements[t->set.members[0]].node->at;
    t->reason = "a compiler does their arithmetic on integers faster than kernels would";
    return false;
}

/* A trial on an echo of its own, which also shows that the language takes the result. */
static bool is_worth_translating(const planner *p, translation *t)
{
    echo *trial = c_echo_start(p->scop);
    t->table = &trial->table;
    if (!c_translate(t))
        return false;
    c_echo_add(trial, &t->root);
    if (!p->replaces_all && !scratch_pays(&trial->table, &t->root)) {
        t->at = p->scop->statements[t->set.members[0]].node->at;
        t->reason = "storing their scalars for every pass would cost more than it gains";
        return false;
    }
    if (!p->replaces_all && !(shifts_pay(p, t) && integers_pay(p->scop, t)))
        return false;
    if (p->scop->symbols)
        return c_has_generic_routine(&trial->table, &t->root);

    bool has_result = false;
    for (int k = 0; k < p->scop->function->symbol_count; k++)
        has_result |= trial->is_written[k];
    hbltile_diag diag;
    if (has_result && !c_echo_finish(trial, false, &(echoed){0}, &diag)) {
        t->at = (position){diag.line, diag.column};
        t->reason = arena_format(p->scop->arena, "%s", diag.message);
        return false;
    }
    return has_result;
}

static c_piece *new_piece(const planner *p, c_piece *whole, int level)
{
    const int item = (int)(p->order->item - p->scop->items);
    c_piece *piece = ARENA_PUSH(p->scop->arena, whole->parts, whole->count);
    *piece = (c_piece){item, item + 1, ARENA_NEW(p->scop->arena, bool, p->scop->statement_count), .level = level};
    return piece;
}

static void add_members(c_piece *piece, statement_set set)
{
    for (int k = 0; k < set.count; k++)
        piece->has[set.members[k]] = true;
}

/* Joins the program before it, if there is one. Within an item their original order then keeps their dependences. */
static void add_program(const planner *p, c_piece *whole, statement_set set, int level)
{
    c_piece *piece = whole->count && whole->parts[whole->count - 1].echo ? &whole->parts[whole->count - 1] : NULL;
    if (!piece) {
        piece = new_piece(p, whole, level);
        piece->echo = c_echo_start(p->scop);
    }
    piece->end_item = (int)(p->order->item - p->scop->items) + 1;
    add_members(piece, set);
    translation t = {p->order, set, level, true, &piece->echo->table, .reason = NULL};
    c_translate(&t);
    c_echo_add(piece->echo, &t.root);
    for (int k = 0; k < t.root.count; k++)
        *ARENA_PUSH(p->scop->arena, piece->steps.steps, piece->steps.count) = t.root.steps[k];
    for (int k = 0; k < set.count; k++) {
        p->layout->is_tiled[set.members[k]] = true;
        p->layout->ordered[set.members[k]] = t.ordered[set.members[k]];
    }
}

static bool add_pieces(const planner *p, c_piece *whole, statement_set set, int level);

/* A loop that must stay in C may still have programs in its body. */
static bool add_loop(const planner *p, c_piece *whole, statement_set set, int level)
{
    const c_statement *first = &p->scop->statements[set.members[0]];
    if (set.count == 1 || scop_common_depth(first, &p->scop->statements[set.members[set.count - 1]]) <= level)
        return false;
    const int notes = p->layout->note_count;
    c_piece inside = {0};
    if (!add_pieces(p, &inside, set, level + 1)) {
        p->layout->note_count = notes;
        return false;
    }
    c_piece *piece = new_piece(p, whole, level);
    piece->loop = first->loops[level];
    piece->count = inside.count;
    piece->parts = inside.parts;
    add_members(piece, set);
    return true;
}

static void add_kept(const planner *p, c_piece *whole, const translation *t)
{
    c_piece *last = whole->count ? &whole->parts[whole->count - 1] : NULL;
    const bool joins = last && !last->echo && !last->loop && last->first_item == p->order->item - p->scop->items;
    add_members(joins ? last : new_piece(p, whole, t->level), t->set);
    if (t->reason)
        diag_set(ARENA_PUSH(p->scop->arena, p->layout->notes, p->layout->note_count), HBLTILE_UNSUPPORTED, t->at,
                 "these loops get no kernels: %s", t->reason);
}

/* Inside a loop that stays in C a program is started in every pass, so it must have enough to do. */
static bool is_large(const c_step *step)
{
    bool large = step->nest ? nest_box_points(step->nest) >= 4096 : step->block.name != NULL;
    for (int k = 0; k < step->count; k++)
        large = large || is_large(&step->steps[k]);
    return large;
}

/* Gives whether any of them is or has a program. */
static bool add_pieces(const planner *p, c_piece *whole, statement_set set, int level)
{
    statement_set *units;
    const int count = c_components(p->order, set, counts_from, &level, level, &units);
    bool has_program = false;
    for (int k = 0; k < count; k++) {
        translation t = {p->order, units[k], level, true, .reason = NULL};
        if (has_loops(p->scop, units[k], level) && is_worth_translating(p, &t) && (!level || is_large(&t.root))) {
            add_program(p, whole, units[k], level);
            has_program = true;
        } else if (add_loop(p, whole, units[k], level)) {
            has_program = true;
        } else {
            add_kept(p, whole, &t);
        }
    }
    return has_program;
}

static c_layout empty_layout(const scop *s)
{
    return (c_layout){.is_tiled = ARENA_NEW(s->arena, bool, s->statement_count),
                      .ordered = ARENA_NEW(s->arena, loop_set, s->statement_count)};
}

static double tiled_share(const scop *s, const c_item *item, const c_layout *layout)
{
    double all = 0, tiled = 0;
    for (int k = item->first; k < item->end; k++) {
        const double points = set_size(s->arena, s->statements[k].domain);
        all += points;
        tiled += layout->is_tiled[k] ? points : 0;
    }
    return tiled > 0 ? tiled / all : 0;
}

static void find_tiles(const planner *p, c_piece *kept)
{
    kept->tiles = c_tiles_of(p->order, kept->has, p->replaces_all,
                             c_shared_loops(p->order, kept->has, 0, p->replaces_all).has_lanes);
    kept->suits = kept->tiles ? kept->tiles->suits : NULL;
    const c_item *item = p->order->item;
    for (int k = item->first; kept->tiles && k < item->end; k++) {
        p->layout->is_tiled[k] |= kept->has[k];
        p->layout->ordered[k] |= kept->has[k] ? ~(loop_set)0 : 0;
    }
    if (kept->tiles)
        diag_set(ARENA_PUSH(p->scop->arena, p->layout->notes, p->layout->note_count), HBLTILE_UNSUPPORTED,
                 item->written->at, "what gets no kernels here keeps its statements, in new loops with tiles");
}

static bool can_be_replaced(const planner *p)
{
    const scop *s = p->scop;
    const c_item *item = p->order->item;
    for (const c_access *x = s->accesses; x != s->accesses + s->access_count; x++) {
        if (s->statements[x->statement].item != item - s->items || !x->variable->is_unbounded)
            continue;
        diag_set(ARENA_PUSH(s->arena, p->layout->notes, p->layout->note_count), HBLTILE_UNSUPPORTED, x->node->at,
                 "these loops get no kernels: a subscript of '%s' is not affine, so how far they reach is unknown",
                 x->variable->symbol->layout_test ? x->variable->name : x->variable->symbol->spelling);
        return false;
    }
    return item->written->kind != C_DECLARATIONS; /* braces around it would hide its names */
}

/* Whether a test of data that skips loops has been moved into them. They then do all their passes, which only kernels
 * repay. */
static bool has_sunk_test(const scop *s, const c_item *item)
{
    for (int k = item->first; k < item->end; k++)
        if (c_node_has_loop(s->statements[k].node))
            return false;
    return item->has_sunk_test;
}

/* Loops that reach an unknown part of an array keep their code, which threads may share after an inspection. */
static bool add_inspected(const planner *p, c_piece *whole, statement_set all)
{
    c_piece kept = {.has = ARENA_NEW(p->scop->arena, bool, p->scop->statement_count)};
    add_members(&kept, all);
    const shared_loops shared = c_shared_loops(p->order, kept.has, 0, p->replaces_all);
    if (shared.count != 1 || !shared.loops->has_threads || !c_can_inspect(p->scop, shared.loops))
        return false;
    add_members(new_piece(p, whole, 0), all);
    return true;
}

/* Gives whether the item's code changes. Its loops stay in one piece unless programs take a fair share of the work. */
static bool add_item(const planner *p, c_piece *whole)
{
    const scop *s = p->scop;
    const statement_set all = statements_of(s, p->order->item);
    const bool needs_kernels = !p->replaces_all && has_sunk_test(s, p->order->item);
    if (scop_has_unbounded(s) && !needs_kernels && add_inspected(p, whole, all))
        return true;
    if (!can_be_replaced(p))
        return false;
    c_layout trial = empty_layout(s);
    add_pieces(&(planner){s, p->order, &trial, p->replaces_all}, &(c_piece){0}, all, 0);
    if (tiled_share(s, p->order->item, &trial) >= (needs_kernels ? 1 - MIN_TILED_SHARE : MIN_TILED_SHARE)) {
        const int first = whole->count;
        add_pieces(p, whole, all, 0);
        for (c_piece *piece = whole->parts + first; piece < whole->parts + whole->count; piece++)
            if (!piece->echo && !piece->loop)
                find_tiles(p, piece);
        return true;
    }
    for (int k = 0; k < trial.note_count; k++)
        *ARENA_PUSH(s->arena, p->layout->notes, p->layout->note_count) = trial.notes[k];
    if (needs_kernels)
        return false;
    c_piece *kept = new_piece(p, whole, 0);
    add_members(kept, all);
    find_tiles(p, kept);
    return kept->tiles || c_shared_loops(p->order, kept->has, 0, p->replaces_all).count ||
           c_transposes_of(p->order, kept->has, p->replaces_all).count;
}

static void share_loops(const item_order *o, bool always, c_piece *kept, c_layout *layout)
{
    kept->copies = kept->level ? (c_transposes){0} : c_transposes_of(o, kept->has, always);
    kept->shared = kept->copies.count ? kept->copies.shared : c_shared_loops(o, kept->has, kept->level, always);
    kept->suits = kept->shared.suits;
    for (const shared_loop *own = kept->shared.loops; own != kept->shared.loops + kept->shared.count; own++)
        diag_set(ARENA_PUSH(o->scop->arena, layout->notes, layout->note_count), HBLTILE_UNSUPPORTED,
                 own->loop->node->at, "%s",
                 own->sum           ? "this loop only adds up terms, so vectors take them"
                 : !own->lanes      ? "the passes of this loop are independent, so threads share them out"
                 : own->has_threads ? "the passes of this loop are independent, so threads and vectors share them out"
                                    : "the passes of this loop are independent, so vectors share them out");
}

static void share_all_loops(const item_order *orders, bool always, c_piece *whole, c_layout *layout)
{
    for (c_piece *piece = whole->parts; piece != whole->parts + whole->count; piece++) {
        if (!piece->echo && !piece->loop && !piece->tiles)
            share_loops(&orders[piece->first_item], always, piece, layout);
        share_all_loops(orders, always, piece, layout);
    }
}

static bool finish_pieces(c_piece *whole, hbltile_diag *diag)
{
    for (c_piece *piece = whole->parts; piece != whole->parts + whole->count; piece++)
        if (piece->echo ? !c_echo_finish(piece->echo, false, &piece->program, diag) : !finish_pieces(piece, diag))
            return false;
    return true;
}

/* NULL if there are several. */
static c_piece *only_piece_with_loops(const scop *s, const c_span *span)
{
    c_piece *found = NULL;
    for (c_piece *piece = span->whole.parts; piece != span->whole.parts + span->whole.count; piece++)
        for (int k = 0; k < s->statement_count && found != piece; k++) {
            if (!piece->has[k] || !s->statements[k].depth)
                continue;
            if (found)
                return NULL;
            found = piece;
        }
    return found;
}

/* Gives whether the span may gain. One loop of streams has nothing to fuse, so it does best as it is, on threads. */
static bool settle_streams(const item_order *orders, c_span *span)
{
    c_piece *piece = only_piece_with_loops(orders->scop, span);
    if (!piece || !piece->echo || isinf(c_streamed(&piece->steps)))
        return true;
    const item_order *o = &orders[span->first_item];
    const c_statement *first = NULL;
    bool is_one_loop = span->end_item == span->first_item + 1;
    for (int k = o->item->first; k < o->item->end; k++) {
        const c_statement *st = &o->scop->statements[k];
        first = first || !piece->has[k] ? first : st;
        is_one_loop &= !piece->has[k] || (st->depth == first->depth && scop_common_depth(first, st) == st->depth);
    }

    const shared_loops shared = is_one_loop ? c_shared_loops(o, piece->has, 0, false) : (shared_loops){0};
    if (shared.count && !shared.loops->loop->depth)
        piece->echo = NULL;
    return !piece->echo || c_streamed(&piece->steps) >= c_fewest_streamed(&piece->steps);
}

static void add_sweeps(const c_piece *whole, c_sweeps *sum)
{
    c_add_sweeps(&whole->steps, sum);
    for (int k = 0; k < whole->count; k++)
        add_sweeps(&whole->parts[k], sum);
}

/* Gives whether the span may gain. If its kernels would be too many, its loops stay whole, on threads. */
static bool settle_sweeps(const item_order *orders, c_span *span)
{
    const scop *s = orders->scop;
    c_sweeps sum = {0};
    add_sweeps(&span->whole, &sum);
    if (!c_are_too_many(sum))
        return true;

    bool gains = false;
    span->whole = (c_piece){0};
    for (const item_order *o = orders + span->first_item; o < orders + span->end_item; o++) {
        if (has_sunk_test(s, o->item))
            return false;
        c_piece *kept = new_piece(&(planner){s, o, NULL, false}, &span->whole, 0);
        add_members(kept, statements_of(s, o->item));
        gains |= c_shared_loops(o, kept->has, 0, false).count > 0;
    }
    return gains;
}

static void drop_small_spans(const scop *s, const item_order *orders, c_layout *layout)
{
    int kept = 0;
    for (c_span *span = layout->spans; span != layout->spans + layout->span_count; span++) {
        double points = 0;
        for (int k = s->items[span->first_item].first; k < s->items[span->end_item - 1].end; k++)
            points += scop_points(s, &s->statements[k]);
        bool has_kernels = false;
        for (int k = 0; k < span->whole.count; k++)
            has_kernels |= span->whole.parts[k].echo || span->whole.parts[k].loop;
        if (points >= (has_kernels ? MIN_POINTS : MIN_POINTS_FOR_THREADS) && settle_streams(orders, span) &&
            settle_sweeps(orders, span))
            layout->spans[kept++] = *span;
        else
            diag_set(ARENA_PUSH(s->arena, layout->notes, layout->note_count), HBLTILE_UNSUPPORTED,
                     s->items[span->first_item].written->at,
                     "`emit` leaves these loops as written: with these sizes they are too small to gain");
    }
    layout->span_count = kept;
}

bool c_pieces_of(const scop *s, const item_order *orders, bool replaces_all, c_layout *layout, hbltile_diag *diag)
{
    *layout = empty_layout(s);
    for (int k = 0; k < s->item_count; k++) {
        c_span *last = layout->span_count ? &layout->spans[layout->span_count - 1] : NULL;
        const bool continues = last && last->end_item == k;
        c_span span = continues ? *last : (c_span){.first_item = k};
        if (!add_item(&(planner){s, &orders[k], layout, replaces_all}, &span.whole))
            continue;
        span.end_item = k + 1;
        *(continues ? last : ARENA_PUSH(s->arena, layout->spans, layout->span_count)) = span;
    }
    if (!replaces_all)
        drop_small_spans(s, orders, layout);
    for (int k = 0; k < layout->span_count; k++) {
        share_all_loops(orders, replaces_all, &layout->spans[k].whole, layout);
        if (!finish_pieces(&layout->spans[k].whole, diag))
            return false;
    }
    return true;
}

bool c_only_shares(const c_span *span)
{
    for (const c_piece *piece = span->whole.parts; piece != span->whole.parts + span->whole.count; piece++) {
        if (piece->echo || piece->loop || piece->tiles || piece->copies.count)
            return false;
        for (int k = 0; k < piece->shared.count; k++)
            if (piece->shared.loops[k].lanes || piece->shared.loops[k].sum)
                return false;
    }
    return true;
}

c_span c_generic_span(const scop *s, const item_order *orders, bool replaces_all, int first_item, int end_item)
{
    c_layout layout = empty_layout(s);
    c_span span = {first_item, end_item, {0}};
    for (int k = first_item; k < end_item; k++) {
        const planner p = {s, &orders[k], &layout, replaces_all};
        const int before = span.whole.count;
        if (add_item(&p, &span.whole) || span.whole.count > before)
            continue;
        /* With the given sizes it had kernels. Now only the original loops suit it, and they are the whole span's. */
        return (c_span){first_item, end_item, {0}};
    }
    if (!replaces_all)
        settle_streams(orders, &span);
    if (!replaces_all && !settle_sweeps(orders, &span))
        return (c_span){first_item, end_item, {0}};
    share_all_loops(orders, replaces_all, &span.whole, &layout);
    return span;
}

echo *c_echo_whole(const scop *s, const item_order *orders, hbltile_diag *missing)
{
    echo *e = c_echo_start(s);
    missing->status = HBLTILE_OK;
    for (const item_order *o = orders; o < orders + s->item_count; o++) {
        statement_set *units;
        const int count = c_components(o, statements_of(s, o->item), counts_from, &(int){0}, 0, &units);
        for (int k = 0; k < count; k++) {
            translation t = {o, units[k], 0, false, &e->table, .reason = NULL};
            if (c_translate(&t)) {
                c_echo_add(e, &t.root);
                continue;
            }
            c_echo_comment(e, t.at,
                           arena_format(s->arena, "and what depends on it in its loops is left out: %s", t.reason));
            if (missing->status == HBLTILE_OK)
                diag_set(missing, HBLTILE_UNSUPPORTED, t.at, "%s", t.reason);
        }
    }
    return e;
}
