#include "cfront/scop/accesses.h"

#include "cfront/scop/strides.h"
#include "cfront/simplify/exits.h"
#include "cfront/simplify/unreached.h"
#include "cfront/simplify/walk.h"

enum { MAX_PIECES = 8 };

typedef struct {
    scop *scop;
    c_place at;
    bool is_certain;
    hbltile_diag *diag;
    int data_tests;
    bool may_break; /* it is inside a loop that is part of the statement */
} walk;

/* An address: the subscripts so far, the last of which may still move. */
typedef struct {
    c_variable *variable;
    int count;
    isl_pw_aff *subscripts[C_MAX_RANK + 1];
    unsigned indirect; /* the axes whose subscripts are not affine */
} address;

static bool visit(walk w, const c_node *n);

static isl_pw_aff *zero_on(isl_set *where)
{
    return isl_pw_aff_val_on_domain(isl_set_universe(isl_set_get_space(where)), isl_val_zero(isl_set_get_ctx(where)));
}

/* Whether its addresses have a subscript for each stride; see strides.h. */
static bool has_strides(const scop *s, const c_variable *v)
{
    return s->symbols && v->symbol->type.rank == 1;
}

static bool move(walk w, address *to, const c_node *by, bool back)
{
    const bool is_split = has_strides(w.scop, to->variable);
    if (is_split && c_strides_add(w.at, to->variable, by, back, to->subscripts))
        return true;
    isl_pw_aff *offset = is_split ? NULL : c_index(w.at, by);
    if (!offset && w.scop->reading == C_TO_RUN &&
        (w.scop->symbols || to->variable->symbol->type.has_row_pointers || to->variable->is_inner))
        return C_UNSUPPORTED(w.diag, by, "this subscript of '%s' is not affine in the loops' indices and the sizes",
                             to->variable->symbol->spelling);
    if (!offset) {
        to->indirect |= 1U << (to->count - 1);
        return visit(w, by);
    }
    isl_pw_aff **last = &to->subscripts[to->count - 1];
    *last = back ? isl_pw_aff_sub(*last, offset) : isl_pw_aff_add(*last, offset);
    return true;
}

static bool address_of_element(walk w, const c_node *n, address *found);

/* Where a pointer, or an array that stands for one, points. */
static bool address_in(walk w, const c_node *n, address *found)
{
    if (n->kind == C_NAME) {
        found->variable = scop_variable(w.scop, n);
        do
            found->subscripts[found->count++] = zero_on(w.at.where);
        while (has_strides(w.scop, found->variable) && found->count < C_MAX_RANK);
        return n->type.kind != C_TYPE_OTHER ||
               C_UNSUPPORTED(w.diag, n,
                             "'%s' is not an array of float, double or integers; whole structures, volatile "
                             "and long double are not supported",
                             n->symbol->spelling);
    }
    if (n->kind == C_CAST && c_cast_keeps_array(n))
        return address_in(w, n->children[0], found);
    if (c_is(n, C_BINARY, "+") || c_is(n, C_BINARY, "-")) {
        const int pointer = n->children[0]->type.rank ? 0 : 1;
        return address_in(w, n->children[pointer], found) && move(w, found, n->children[!pointer], *n->text == '-');
    }
    if (c_is(n, C_UNARY, "&") && n->children[0]->kind == C_SUBSCRIPT)
        return address_of_element(w, n->children[0], found);
    if (n->kind != C_SUBSCRIPT && !c_is(n, C_UNARY, "*"))
        return C_UNSUPPORTED(w.diag, n, "this pointer is not an array plus an offset");
    if (!address_of_element(w, n, found))
        return false;
    found->subscripts[found->count++] = zero_on(w.at.where);
    return true;
}

static bool address_of_element(walk w, const c_node *n, address *found)
{
    return address_in(w, n->children[0], found) && (n->kind != C_SUBSCRIPT || move(w, found, n->children[1], false));
}

/* isl may take any time over a sum of several quotients. */
static bool is_intricate(isl_pw_aff *subscript)
{
    isl_map *graph = isl_map_from_pw_aff(isl_pw_aff_copy(subscript));
    isl_basic_map_list *pieces = isl_map_get_basic_map_list(graph);
    bool is = isl_basic_map_list_size(pieces) > MAX_PIECES;
    for (int k = 0; !is && k < isl_basic_map_list_size(pieces); k++) {
        isl_basic_map *piece = isl_basic_map_list_get_at(pieces, k);
        is = isl_basic_map_dim(piece, isl_dim_div) > 1;
        isl_basic_map_free(piece);
    }
    isl_basic_map_list_free(pieces);
    isl_map_free(graph);
    return is;
}

static bool add_access(walk w, const c_node *n, address *element, bool writes)
{
    scop *s = w.scop;
    if (s->access_count == C_MAX_ACCESSES)
        return C_UNSUPPORTED(w.diag, n, "a scop has at most %d reads and writes", C_MAX_ACCESSES);
    c_access x = {n, element->variable, s->statement_count - 1, writes, w.is_certain, w.data_tests, .map = NULL};
    x.subscripts = ARENA_NEW(s->arena, affine, C_MAX_RANK);
    x.map = isl_map_from_domain(isl_set_copy(w.at.where));
    for (int axis = 0; axis < element->count; axis++) {
        isl_pw_aff *subscript = element->subscripts[axis];
        affine form;
        const bool is_affine = c_affine_of(isl_pw_aff_copy(subscript), &form);
        const bool is_free = (element->indirect >> axis & 1) || (!is_affine && is_intricate(subscript));
        x.map = is_free ? isl_map_add_dims(x.map, isl_dim_out, 1)
                        : isl_map_flat_range_product(x.map, isl_map_from_pw_aff(isl_pw_aff_copy(subscript)));
        x.is_indirect |= is_free;
        x.subscripts = is_affine && !is_free ? x.subscripts : NULL;
        if (x.subscripts)
            x.subscripts[axis] = form;
    }
    x.variable->is_padded |= x.is_indirect && !w.is_certain; /* its condition may be what keeps it inside */
    x.is_certain &= !x.is_indirect;
    x.data_tests += x.is_indirect;
    x.variable->is_written |= writes;
    *ARENA_PUSH(s->arena, s->accesses, s->access_count) = x;
    return !x.is_indirect || s->reading != C_TO_RUN || (!s->symbols && !x.variable->symbol->type.has_row_pointers) ||
           C_UNSUPPORTED(w.diag, n, "this subscript of '%s' is too intricate", x.variable->symbol->spelling);
}

static bool is_iterating(const c_loop *loop, const c_variable *v)
{
    return loop && (loop->iterator == v || is_iterating(loop->outer, v));
}

static bool visit_name(walk w, const c_node *n, bool writes)
{
    c_variable *v = scop_variable(w.scop, n);
    const char *spelling = n->symbol->spelling;
    if (v->role == C_ITERATOR && writes)
        return C_UNSUPPORTED(w.diag, n, "the index '%s' is assigned other than by its loop", spelling);
    if (v->role == C_ITERATOR && !is_iterating(w.at.loop, v))
        return C_UNSUPPORTED(w.diag, n, "the index '%s' is read outside its loop", spelling);
    if (n->type.rank)
        return C_UNSUPPORTED(w.diag, n, "'%s' is used as a whole, and not by its elements", spelling);
    if (n->type.kind == C_TYPE_OTHER)
        return C_UNSUPPORTED(w.diag, n, "'%s' is volatile, or not a float, a double or an integer", spelling);
    return v->role != C_DATA || add_access(w, n, &(address){.variable = v}, writes);
}

static bool visit_place(walk w, const c_node *n, bool writes)
{
    if (n->kind == C_NAME)
        return visit_name(w, n, writes);
    if (n->kind != C_SUBSCRIPT && !c_is(n, C_UNARY, "*"))
        return C_UNSUPPORTED(w.diag, n, "only variables and elements of arrays can be assigned");
    address element = {0};
    const bool is_free =
        w.scop->reading != C_TO_RUN && n->type.is_pointer && !writes; /* a row's pointer, as in a test */
    const bool added =
        address_of_element(w, n, &element) &&
        (is_free ||
         ((element.count == element.variable->symbol->type.rank || has_strides(w.scop, element.variable) ||
           C_UNSUPPORTED(w.diag, n, "this is a row of '%s', and not an element", element.variable->symbol->spelling)) &&
          add_access(w, n, &element, writes)));
    for (int axis = 0; axis < element.count; axis++)
        isl_pw_aff_free(element.subscripts[axis]);
    return added;
}

/* Of the walk's points, those at which the test can have this outcome, whatever the data. */
static isl_set *where_test_may(walk w, const c_node *test, bool hold)
{
    isl_set *holds = c_condition(w.at, test);
    if (holds)
        return (hold ? isl_set_intersect : isl_set_subtract)(isl_set_copy(w.at.where), holds);
    if (c_is(test, C_UNARY, "!"))
        return where_test_may(w, test->children[0], !hold);
    if (!c_is(test, C_BINARY, "&&") && !c_is(test, C_BINARY, "||"))
        return isl_set_copy(w.at.where);
    isl_set *first = where_test_may(w, test->children[0], hold);
    const bool needs_both = hold == (*test->text == '&');
    return isl_set_coalesce(
        (needs_both ? isl_set_intersect : isl_set_union)(first, where_test_may(w, test->children[1], hold)));
}

/* What both branches do, the test does not decide. Their accesses start at `first` and at `second`. */
static void pair_branches(walk w, int first, int second)
{
    c_access *all = w.scop->accesses;
    for (c_access *x = all + first; x < all + second; x++)
        for (c_access *y = all + second; x->data_tests == w.data_tests + 1 && y < all + w.scop->access_count; y++)
            if (y->data_tests == x->data_tests && y->variable == x->variable && y->writes == x->writes &&
                !x->is_indirect && !y->is_indirect && isl_map_is_equal(x->map, y->map) == isl_bool_true)
                x->data_tests = y->data_tests = w.data_tests;
}

/* The first child decides which of the others run. */
static bool visit_branches(walk w, const c_node *n)
{
    bool visited = visit(w, n->children[0]);
    isl_set *holds = c_condition(w.at, n->children[0]);
    const bool tests_data = !holds;
    isl_set_free(holds);

    int starts[2] = {0};
    for (int k = 1; k < n->count && visited; k++) {
        starts[k - 1] = w.scop->access_count;
        walk branch = w;
        branch.data_tests += tests_data;
        branch.is_certain = false;
        branch.at.where = where_test_may(w, n->children[0], k == 1 && *n->text != '|');
        visited = visit(branch, n->children[k]);
        isl_set_free(branch.at.where);
    }
    if (visited && tests_data && n->count == 3)
        pair_branches(w, starts[0], starts[1]);
    return visited;
}

/* One whose limits are data, or that runs only if the data say so. Its index is data too. */
static bool visit_loop(walk w, const c_node *n)
{
    const c_variable *index = &w.scop->variables[c_node_iterator(n)->number];
    if (index->role != C_DATA || !n->end) {
        if (n->end)
            scop_take_as_data(w.scop, index);
        return C_UNSUPPORTED(w.diag, n, "whether this loop runs depends on data, or on a condition that is not affine");
    }
    walk inside = w;
    inside.is_certain = false;
    inside.data_tests++;
    inside.may_break = true;
    return visit(w, n->children[0]) && visit(w, n->children[1]) && visit(inside, n->children[3]) &&
           visit(inside, n->children[2]);
}

static bool visit(walk w, const c_node *n)
{
    if (n->kind == C_FOR)
        return visit_loop(w, n);
    if (n->kind == C_UNREACHED)
        return (c_is(n, C_UNREACHED, C_FAILURE_TEXT) && w.data_tests) || c_is_supported(w.scop->arena, n, w.diag);
    if (n->kind == C_BREAK && !w.may_break)
        return C_UNSUPPORTED(w.diag, n, "the data decide when `break` ends this loop");
    if (n->kind == C_MEMBER)
        return C_UNSUPPORTED(w.diag, n, "the member '%s' is used as a whole, and not by its numbers", n->text);
    if (n->kind == C_NAME || n->kind == C_SUBSCRIPT || c_is(n, C_UNARY, "*"))
        return visit_place(w, n, false);
    if (c_is(n, C_UNARY, "&"))
        return C_UNSUPPORTED(w.diag, n, "an address is taken here");
    if (c_node_assigns(n))
        return (c_is(n, C_BINARY, "=") || visit_place(w, n->children[0], false)) &&
               (n->count == 1 || visit(w, n->children[1])) && visit_place(w, n->children[0], true);
    if (n->kind == C_IF || n->kind == C_CONDITIONAL || c_is(n, C_BINARY, "&&") || c_is(n, C_BINARY, "||"))
        return visit_branches(w, n);
    if (n->kind == C_CAST && n->type.kind == C_TYPE_OTHER)
        return C_UNSUPPORTED(w.diag, n, "only casts to float, double and integers are supported");
    for (int k = 0; k < n->count; k++)
        if (!visit(w, n->children[k]))
            return false;
    return true;
}

bool c_accesses_add(scop *s, c_place at, const c_node *statement, hbltile_diag *diag)
{
    return visit((walk){s, at, true, diag, 0, false}, statement);
}
