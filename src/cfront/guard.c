#include "cfront/guard.h"

#include "base/integer.h"
#include "cfront/inspector.h"
#include "cfront/macro_guard.h"
#include "cfront/scop/symbols.h"
#include "cfront/translate/footprint.h"

#include <inttypes.h>
#include <string.h>

const char c_guard_helper[] =
    "#define HBL_DIFFER(x, y) ((x) != (y) && ((x) == (x) || (y) == (y)))\n"
    "#ifdef __clang__\n"
    "#pragma clang diagnostic ignored \"-Wpass-failed\" /* a loop under `omp simd` need not get vectors */\n"
    "#endif\n"
    "#ifdef _OPENMP\n"
    "extern int hbl_in_team(void) __asm__(\"omp_in_parallel\");\n"
    "extern int hbl_max_threads(void) __asm__(\"omp_get_max_threads\");\n"
    "extern int hbl_own_thread(void) __asm__(\"omp_get_thread_num\");\n"
    "#define HBL_IN_TEAM hbl_in_team()\n"
    "#define HBL_OWN_THREAD hbl_own_thread()\n"
    "#define HBL_MAX_THREADS hbl_max_threads()\n"
    "#else\n"
    "#define HBL_IN_TEAM 0\n"
    "#define HBL_OWN_THREAD 0\n"
    "#define HBL_MAX_THREADS 1\n"
    "#endif\n"
    "#define HBL_LESSER(x, y) ((x) < (y) ? (x) : (y))\n"
    "#define HBL_GREATER(x, y) ((x) > (y) ? (x) : (y))\n"
    "#define HBL_FLOOR(x, y) ((x) < 0 ? -((-(x) + (y) - 1) / (y)) : (x) / (y))\n"
    "#define HBL_NOTE(k, e) (hbl_low##k = HBL_LESSER(hbl_low##k, (__UINTPTR_TYPE__)&(e)), \\\n"
    "    hbl_high##k = HBL_GREATER(hbl_high##k, (__UINTPTR_TYPE__)&(e)))\n"
    "#define HBL_QUOTED(...) #__VA_ARGS__\n"
    "#define HBL_EXPANDED(...) HBL_QUOTED(__VA_ARGS__)\n"
    "static __inline__ __attribute__((__unused__)) int hbl_apart(__UINTPTR_TYPE__ hbl_a, __UINTPTR_TYPE__ "
    "hbl_a_bytes,\n"
    "                                                        __UINTPTR_TYPE__ hbl_b, __UINTPTR_TYPE__ hbl_b_bytes)\n"
    "{\n"
    "    return hbl_a + hbl_a_bytes <= hbl_b || hbl_b + hbl_b_bytes <= hbl_a;\n"
    "}\n";

typedef struct {
    const c_printer *printer;
    text out;
} guard;

static void require(guard *g, const char *condition)
{
    if (!strstr(text_string(&g->out), arena_format(g->out.arena, " %s", condition)))
        text_add(&g->out, "\n%*s&& %s", 4 * (g->printer->out->depth + 1), "", condition);
}

/* With symbols, the variable-length axes have none. */
static bool has_fixed_extents(const c_variable *v, int first_axis)
{
    for (int axis = first_axis; axis < v->symbol->type.rank; axis++)
        if (!v->extents[axis])
            return false;
    return true;
}

static void require_type(guard *g, const c_variable *v)
{
    arena *a = g->out.arena;
    const c_type *type = &v->symbol->type;
    const char *part = c_print_variable(g->printer, v);
    if (v->symbol->layout_test) {
        require(g, v->symbol->layout_test);
        return;
    }
    for (int axis = 0; axis < type->rank; axis++) {
        if (axis && type->has_row_pointers)
            require(g,
                    arena_format(a, "!__builtin_types_compatible_p(__typeof__(%s), __typeof__(%s[0])[])", part, part));
        else if (axis && v->rank && has_fixed_extents(v, axis))
            require(g, arena_format(a, "sizeof %s == sizeof(%s%s)", part, type->element,
                                    c_print_extents(g->printer, v, axis)));
        part = arena_format(a, "%s[0]", part);
    }
    require(g, arena_format(a, "__builtin_types_compatible_p(__typeof__(%s), %s)", part, type->element));
}

static int64_t row_elements(const c_variable *v)
{
    int64_t elements = 1;
    for (int axis = 1; axis < v->symbol->type.rank; axis++)
        elements *= v->extents[axis];
    return elements;
}

const char *c_first_element(const c_printer *p, const c_variable *v)
{
    const char *name = c_print_variable(p, v);
    if (!v->symbol->type.rank)
        return arena_format(p->out->arena, "&%s", name);
    return v->origin ? arena_format(p->out->arena, "(%s - %" PRId64 ")", name, -v->origin) : name;
}

static const char *memory_of(const c_printer *p, const c_variable *v)
{
    const int64_t elements = v->symbol->type.rank ? v->extents[0] * row_elements(v) : 1;
    return arena_format(p->out->arena, "(__UINTPTR_TYPE__)%s, %" PRId64, c_first_element(p, v),
                        elements * v->symbol->type.bytes);
}

static bool is_in_span(const c_span *span, int item)
{
    return item >= span->first_item && item < span->end_item;
}

static bool is_written_in(const scop *s, const c_span *span, const c_variable *v)
{
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++)
        if (x->variable == v && x->writes && is_in_span(span, s->statements[x->statement].item))
            return true;
    return false;
}

bool c_must_be_apart(const scop *s, const c_span *span, const c_variable *v, const c_variable *w)
{
    if (c_are_sibling_views(v->symbol, w->symbol))
        return false;
    const bool is_reached =
        v->symbol->type.is_pointer || w->symbol->type.is_pointer || v->symbol->owner || w->symbol->owner;
    return is_reached && !v->is_private && !w->is_private && (is_written_in(s, span, v) || is_written_in(s, span, w));
}

const char *c_rows_of(const c_printer *p, const c_variable *v)
{
    return arena_format(p->out->arena, "%s, %" PRId64 ", %" PRId64, c_print_variable(p, v), v->shape[0],
                        v->shape[1] * v->symbol->type.bytes);
}

static void require_rows_apart(guard *g, const c_span *span, const c_variable *const *used, int count)
{
    text list = {.arena = g->out.arena};
    int listed = 0;
    for (int k = 0; k < count; k++) {
        const c_variable *v = used[k];
        const int64_t bytes = (v->symbol->type.rank ? v->extents[0] * row_elements(v) : 1) * v->symbol->type.bytes;
        if (v->is_private)
            continue;
        text_add(&list, "%s{%s, %d}", listed++ ? ", " : "",
                 v->symbol->type.has_row_pointers
                     ? c_rows_of(g->printer, v)
                     : arena_format(list.arena, "%s, 0, %" PRId64, c_first_element(g->printer, v), bytes),
                 is_written_in(g->printer->scop, span, v));
    }
    require(g, arena_format(list.arena, "hbl_rows_apart(%d, __extension__(const struct hbl_rows[]){%s})", listed,
                            text_string(&list)));
}

/* With several levels of pointers, each array is taken as the span from its lowest row to its highest, and the rows
 * of one that is written must rise or fall without overlap. That takes one look at each row, and no sorting.
 *   __extension__({ struct hbl_hull hbl_hull0 = {0}; for (…) hbl_widen(&hbl_hull0, u[hbl_c0][hbl_c1], 320); …; test; })
 */
static void require_hulls_apart(guard *g, const c_span *span, const c_variable *const *used, int count)
{
    const scop *s = g->printer->scop;
    text code = {.arena = s->arena}, test = code, parameters = code, row = code;
    const char **memory = ARENA_NEW(s->arena, const char *, count);
    for (int k = 0; k < count; k++) {
        const c_variable *v = used[k];
        memory[k] = v->symbol->type.has_row_pointers ? arena_format(s->arena, "HBL_HULL(hbl_hull%d)", k)
                                                     : memory_of(g->printer, v);
        for (int other = 0; other < k; other++)
            if (c_must_be_apart(s, span, v, used[other]))
                text_add(&test, " && hbl_apart(%s, %s)", memory[other], memory[k]);
        if (!v->symbol->type.has_row_pointers)
            continue;

        parameters = row = (text){.arena = s->arena};
        for (int axis = 0; axis < v->rank - 1; axis++) {
            text_add(&parameters, "%shbl_%d", axis ? ", " : "", axis);
            text_add(&row, "[hbl_%d]", axis);
        }
        text_add(&code, "        struct hbl_hull hbl_hull%d = {~(__UINTPTR_TYPE__)0, 0, 1, 1};\n", k);
        text_add(&code, "#define HBL_MOVE(%s) hbl_widen(&hbl_hull%d, %s%s, %" PRId64 ")\n", text_string(&parameters), k,
                 c_print_variable(g->printer, v), text_string(&row), v->shape[v->rank - 1] * v->symbol->type.bytes);
        isl_set *rows = v->rank ? c_reached_rows(s, v) : NULL;
        text_add(&code, "%s#undef HBL_MOVE\n", rows ? c_loops_of_moves(s, isl_set_identity(rows)) : "");
        if (!rows)
            text_add(&test, " && 0");
        if (is_written_in(s, span, v))
            text_add(&test, " && (hbl_hull%d.hbl_rises || hbl_hull%d.hbl_falls)", k, k);
    }
    require(g, arena_format(s->arena, "__extension__({\n%s        1%s; })", text_string(&code), text_string(&test)));
}

/* Kernels make an access whatever the indices say, where the loops may never follow a null pointer. */
static bool may_be_null(const scop *s, const c_span *span, const c_variable *v)
{
    bool is_accessed = false;
    for (const c_access *x = s->accesses; x < s->accesses + s->access_count; x++) {
        if (x->variable != v || !is_in_span(span, s->statements[x->statement].item))
            continue;
        if (x->is_certain && isl_map_is_empty(x->map) == isl_bool_false)
            return false;
        is_accessed = true;
    }
    return is_accessed && v->symbol->type.is_pointer;
}

static bool is_tested(const scop *s, const c_variable *v)
{
    for (const c_assumption *x = s->assumptions; x != s->assumptions + s->assumption_count; x++)
        if (!v->symbol->type.rank && c_node_mentions(x->test, v->symbol))
            return true;
    return false;
}

bool c_is_guarded(const scop *s, const c_span *span, const c_variable *v)
{
    return !v->is_inner && v->role != C_ITERATOR &&
           (v->is_relied_on || c_items_mention(s, span->first_item, span->end_item, v) || is_tested(s, v));
}

static bool is_fixed_size(const scop *s, const c_variable *v)
{
    if (v->role != C_SIZE || v->is_inner)
        return false;
    return s->symbols ? s->symbols->is_pinned[v->symbol->number] : v->is_relied_on;
}

/* Through an integer, since compilers warn of a test of an array's address. */
static void require_not_null(guard *g, const c_variable *v)
{
    require(g, arena_format(g->out.arena, "(__UINTPTR_TYPE__)%s > 0", c_print_variable(g->printer, v)));
}

/* The test reads `m->rows`, where loops without passes would not. */
static void require_owners(guard *g, const c_symbol *symbol)
{
    if (!symbol->owner)
        return;
    require_owners(g, symbol->owner->symbol);
    if (symbol->owner->type.is_pointer)
        require_not_null(g, scop_variable(g->printer->scop, symbol->owner));
}

static void require_assumptions(guard *g)
{
    const scop *s = g->printer->scop;
    for (const c_assumption *x = s->assumptions; x != s->assumptions + s->assumption_count; x++)
        if (x->test->type.is_pointer)
            require_not_null(g, scop_variable(s, x->test));
        else
            require(g, arena_format(s->arena, "(%s%s)", x->holds ? "!!" : "!", c_print_operand(g->printer, x->test)));
}

static void require_enumerators(guard *g, const c_node *n)
{
    if (n->enumerator)
        require(g, arena_format(g->out.arena, "(%s) == (%" PRId64 ")", n->enumerator, n->integer));
    for (int k = 0; k < n->count; k++)
        require_enumerators(g, n->children[k]);
}

static void require_inspection(guard *g, const c_span *span, const c_variable *const *used, int count)
{
    const scop *s = g->printer->scop;
    const char **ranges = NULL;
    int written = 0;
    for (int k = 0; k < count; k++)
        if (!used[k]->is_private && is_written_in(s, span, used[k]))
            *ARENA_PUSH(s->arena, ranges, written) = memory_of(g->printer, used[k]);
    require(g, c_inspection(g->printer, span->whole.parts->shared.loops, ranges, written));
}

const char *c_guard(const c_printer *p, const c_span *span)
{
    const scop *s = p->scop;
    guard g = {p, {.arena = s->arena}};
    const c_variable **used = NULL;
    int count = 0;
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (c_is_guarded(s, span, v))
            *ARENA_PUSH(s->arena, used, count) = v;

    require(&g, c_macro_guard_call(s->arena, s->function));

    for (int k = 0; k < count; k++)
        require_owners(&g, used[k]->symbol);

    /* These are the whole scop's, since what any of its loops reach is taken to exist. */
    require_assumptions(&g);
    for (const c_variable *v = s->variables; v < s->variables + s->function->symbol_count; v++)
        if (is_fixed_size(s, v))
            require(&g, arena_format(s->arena, "%s == %" PRId64, c_print_variable(p, v), v->size));

    for (int k = 0; k < s->item_count; k++)
        require_enumerators(&g, s->items[k].written);
    bool has_rows = false, has_planes = false;
    for (int k = 0; k < count; k++) {
        has_rows |= used[k]->symbol->type.has_row_pointers;
        has_planes |= used[k]->symbol->type.has_row_pointers && used[k]->symbol->type.rank > 2;
        if (may_be_null(s, span, used[k]))
            require_not_null(&g, used[k]);
        if (used[k]->role == C_DATA)
            require_type(&g, used[k]);
    }
    if (has_rows)
        (has_planes ? require_hulls_apart : require_rows_apart)(&g, span, used, count);
    for (int k = 0; k < count && !has_rows && !s->symbols; k++) {
        for (int other = 0; other < k; other++)
            if (!used[k]->is_unbounded && !used[other]->is_unbounded && c_must_be_apart(s, span, used[k], used[other]))
                require(&g,
                        arena_format(s->arena, "hbl_apart(%s, %s)", memory_of(p, used[other]), memory_of(p, used[k])));
    }
    if (scop_has_unbounded(s))
        require_inspection(&g, span, used, count);
    return strstr(text_string(&g.out), "&& ") + strlen("&& ");
}
