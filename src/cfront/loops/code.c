/* From isl's tree of loops to plain data, with what each loop's passes may do at once. */
#include "base/text.h"
#include "cfront/loops/order.h"
#include "cfront/scop/symbols.h"
#include "cfront/translate/footprint.h"
#include "loopnest/counting/region.h"

#include <isl/ast.h>
#include <isl/ast_build.h>
#include <isl/id.h>
#include <isl/printer.h>
#include <math.h>
#include <string.h>

enum { MAX_LOOPS = 4 * C_MAX_DEPTH };
static const double MIN_SHARE = 1e-6;

typedef struct {
    const c_partial_order *order;
    bool is_in_tile, is_shared; /* the latter: threads share a loop around this */
} surroundings;

/* Whether the runs are those of one sum, which along the last dimension adds to one element that its terms do not read.
 */
static bool only_sums(const c_partial_order *order, isl_union_map *schedule)
{
    if (isl_union_map_n_map(schedule) != 1)
        return false;
    const scop *s = order->scop;
    isl_map *times = isl_map_from_union_map(isl_union_map_copy(schedule));
    const c_access *sum = c_summed_by(order, c_unit_named(order, isl_map_get_tuple_name(times, isl_dim_in)));
    times = isl_map_project_out(times, isl_dim_out, isl_map_dim(times, isl_dim_out) - 1, 1);
    isl_map *runs = isl_map_reverse(isl_map_reset_tuple_id(times, isl_dim_in));
    isl_map *written = sum ? isl_map_apply_range(isl_map_copy(runs), isl_map_copy(sum->map)) : NULL;

    bool does = written && isl_map_is_single_valued(written) == isl_bool_true;
    for (const c_access *x = s->accesses; does && x < s->accesses + s->access_count; x++) {
        if (x->statement != sum->statement || x->variable != sum->variable || x->accumulates)
            continue;
        isl_map *read = isl_map_apply_range(isl_map_copy(runs), isl_map_copy(x->map));
        does = isl_map_is_disjoint(read, written) == isl_bool_true;
        isl_map_free(read);
    }
    isl_map_free(written);
    isl_map_free(runs);
    return does;
}

static isl_id *judge_loop(isl_ast_build *build, void *context)
{
    const c_partial_order *order = context;
    isl_union_map *schedule = isl_ast_build_get_schedule(build);
    isl_space *space = isl_ast_build_get_schedule_space(build);
    const int last = isl_space_dim(space, isl_dim_set) - 1;
    const char *verdict = !c_carries(order, isl_union_map_copy(schedule), last) ? "free"
                          : only_sums(order, schedule)                          ? "sum"
                                                                                : "ordered";
    isl_space_free(space);
    isl_union_map_free(schedule);
    return isl_id_alloc(order->scop->isl, verdict, NULL);
}

/* Takes the expression. */
static const char *text_of(const scop *s, isl_ast_expr *expression)
{
    isl_printer *printer = isl_printer_print_ast_expr(c_printer_of_isl(s), expression);
    isl_ast_expr_free(expression);
    return c_text_of_printer(s, printer);
}

static void add_code(surroundings around, isl_ast_node *node, c_code *to);

static bool has_loop(const c_code *code)
{
    for (int k = 0; k < code->count; k++)
        if (code->parts[k].kind == C_CODE_LOOP || has_loop(&code->parts[k]))
            return true;
    return false;
}

static c_code loop_of(surroundings around, isl_ast_node *node)
{
    const scop *s = around.order->scop;
    const char *index = text_of(s, isl_ast_node_for_get_iterator(node));
    c_code made = {C_CODE_LOOP,
                   .start = arena_format(s->arena, "%s = %s", index, text_of(s, isl_ast_node_for_get_init(node)))};
    made.test = text_of(s, isl_ast_node_for_get_cond(node));
    made.step = arena_format(s->arena, "%s += %s", index, text_of(s, isl_ast_node_for_get_inc(node)));

    isl_id *verdict = isl_ast_node_get_annotation(node);
    const char *name =
        verdict && isl_ast_node_for_is_degenerate(node) == isl_bool_false ? isl_id_get_name(verdict) : "";
    const bool is_free = strcmp(name, "free") == 0, sums = strcmp(name, "sum") == 0;
    isl_id_free(verdict);
    const bool may_share = is_free && !around.is_in_tile && !around.is_shared;
    around.is_shared |= may_share;
    add_code(around, isl_ast_node_for_get_body(node), &made);

    if (has_loop(&made))
        made.mode = may_share && made.has_tiles ? C_ON_THREADS : C_IN_ORDER;
    else if (is_free)
        made.mode = C_IN_VECTORS;
    else if (sums && made.count == 1 && made.parts[0].kind == C_CODE_RUN)
        made.mode = C_SUMMED_IN_VECTORS;
    return made;
}

static c_code run_of(surroundings around, isl_ast_node *node)
{
    const scop *s = around.order->scop;
    isl_ast_expr *call = isl_ast_node_user_get_expr(node);
    c_code made = {C_CODE_RUN, .unit = c_unit_named(around.order, text_of(s, isl_ast_expr_op_get_arg(call, 0)))};
    made.counters = ARENA_NEW(s->arena, const char *, C_MAX_DEPTH);
    for (int l = 0; l < s->statements[made.unit->first].depth; l++)
        made.counters[l] = text_of(s, isl_ast_expr_op_get_arg(call, l + 1));
    isl_ast_expr_free(call);
    return made;
}

static c_code if_of(surroundings around, isl_ast_node *node)
{
    arena *a = around.order->scop->arena;
    c_code made = {C_CODE_IF, .test = text_of(around.order->scop, isl_ast_node_if_get_cond(node))};
    for (int k = 0; k < 1 + (isl_ast_node_if_has_else_node(node) == isl_bool_true); k++) {
        c_code branch = {.kind = C_CODE_LIST};
        add_code(around, (k ? isl_ast_node_if_get_else_node : isl_ast_node_if_get_then_node)(node), &branch);
        made.has_tiles |= branch.has_tiles;
        *ARENA_PUSH(a, made.parts, made.count) = branch;
    }
    return made;
}

/* Takes the node. */
static void add_code(surroundings around, isl_ast_node *node, c_code *to)
{
    const enum isl_ast_node_type type = isl_ast_node_get_type(node);
    if (type == isl_ast_node_mark) {
        around.is_in_tile = to->has_tiles = true;
        add_code(around, isl_ast_node_mark_get_node(node), to);
    } else if (type == isl_ast_node_block) {
        isl_ast_node_list *parts = isl_ast_node_block_get_children(node);
        for (int k = 0; k < isl_ast_node_list_size(parts); k++)
            add_code(around, isl_ast_node_list_get_at(parts, k), to);
        isl_ast_node_list_free(parts);
    } else if (type != isl_ast_node_error) {
        const c_code made = (type == isl_ast_node_for  ? loop_of
                             : type == isl_ast_node_if ? if_of
                                                       : run_of)(around, node);
        to->has_tiles |= made.has_tiles;
        *ARENA_PUSH(around.order->scop->arena, to->parts, to->count) = made;
    }
    isl_ast_node_free(node);
}

/* Takes the context. */
static isl_ast_build *build_of(const c_partial_order *order, isl_set *context)
{
    const scop *s = order->scop;
    isl_id_list *indices = isl_id_list_alloc(s->isl, MAX_LOOPS);
    for (int l = 0; l < MAX_LOOPS; l++)
        indices = isl_id_list_add(indices, isl_id_alloc(s->isl, arena_format(s->arena, "hbl_c%d", l), NULL));
    isl_options_set_ast_build_atomic_upper_bound(s->isl, 1); /* OpenMP takes one comparison */
    isl_ast_build *build = isl_ast_build_set_iterators(isl_ast_build_from_context(context), indices);
    return isl_ast_build_set_before_each_for(build, judge_loop, (void *)order);
}

const c_code *c_code_of(const c_partial_order *order, isl_schedule *schedule)
{
    isl_ast_build *build = build_of(order, c_valid_sizes(order->scop));
    c_code *whole = ARENA_NEW(order->scop->arena, c_code, 1);
    add_code((surroundings){.order = order}, isl_ast_build_node_from_schedule(build, schedule), whole);
    isl_ast_build_free(build);
    return whole;
}

const c_code *c_code_in_order(const c_partial_order *order, isl_union_map *times, isl_set *context)
{
    isl_ast_build *build = build_of(order, context);
    c_code *whole = ARENA_NEW(order->scop->arena, c_code, 1);
    add_code((surroundings){order, .is_in_tile = true}, isl_ast_build_node_from_schedule_map(build, times), whole);
    isl_ast_build_free(build);
    return whole;
}

const char *c_loop_function(const scop *s, isl_set *context, isl_pw_aff *function)
{
    isl_ast_build *build =
        isl_ast_build_from_context(isl_set_align_params(isl_set_copy(context), isl_pw_aff_get_domain_space(function)));
    const char *code = text_of(s, isl_ast_build_expr_from_pw_aff(build, isl_pw_aff_coalesce(function)));
    isl_ast_build_free(build);
    return arena_format(s->arena, "(%s)", code);
}

const char *c_loop_condition(const scop *s, isl_set *context, isl_set *holds)
{
    isl_ast_build *build =
        isl_ast_build_from_context(isl_set_align_params(isl_set_copy(context), isl_set_get_space(holds)));
    const char *code = text_of(s, isl_ast_build_expr_from_set(build, isl_set_gist(holds, isl_set_copy(context))));
    isl_ast_build_free(build);
    return arena_format(s->arena, "(%s)", code);
}

isl_set *c_valid_sizes(const scop *s)
{
    return s->symbols ? isl_set_copy(s->symbols->valid) : isl_set_universe(isl_space_params_alloc(s->isl, 0));
}

/* The points are taken to fill the same share of their box as at the given sizes. */
const char *c_has_points(const scop *s, const c_statement *st, int level, double points)
{
    isl_set *valid = c_valid_sizes(s), *some = isl_set_params(isl_set_copy(st->domain));
    some = isl_set_coalesce(isl_set_intersect(some, isl_set_copy(valid)));
    text box = {.arena = s->arena};
    double share = set_size(s->arena, st->domain) / (level ? set_size(s->arena, st->loops[level - 1]->domain) : 1);
    for (int l = level; l < st->depth; l++) {
        const affine counter = affine_of_loop(l);
        interval range;
        share /= set_range(st->domain, &counter, &range) ? (double)interval_length(range) : 1;
        isl_pw_aff *span = isl_set_dim_max(isl_set_copy(st->domain), l);
        span = isl_pw_aff_sub(span, isl_set_dim_min(isl_set_copy(st->domain), l));
        text_add(&box, " * (%s + 1.0)", c_loop_function(s, some, span));
    }
    const char *runs = c_loop_condition(s, valid, some);
    isl_set_free(valid);
    return arena_format(s->arena, "(%s && 1.0%s >= %.0f.0)", runs, text_string(&box), points / fmax(share, MIN_SHARE));
}
