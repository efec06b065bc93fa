/* Labels hold only the language's names and signs, none of which needs escaping in a quoted string. */
#include "lang/print_graph.h"

#include "base/text.h"
#include "lang/print.h"
#include "loopnest/call.h"
#include "loopnest/timeline.h"

#include <inttypes.h>

typedef struct {
    text nodes, edges; /* an edge inside a frame would draw its ends in there too */
    timeline timeline;
    int *drawn_by; /* for each value, the last reader that got its edge, from 1 */
    int now;
} graph;

static const char *node_of(const graph *g, const value *v)
{
    int made_at = g->timeline.made_at[v->id];
    bool by_statement = made_at >= 0 && g->timeline.events[made_at].kind == EVENT_STATEMENT;
    return arena_format(g->nodes.arena, by_statement ? "s%d" : "v%d", by_statement ? made_at : v->id);
}

static void add_oval(graph *g, const char *node, const array *of, const char *style)
{
    text label = {.arena = g->nodes.arena};
    text_add(&label, "%s", of->name);
    for (int axis = 0; axis < of->rank; axis++)
        text_add(&label, "%s%" PRId64 "%s", axis ? "," : "[", of->shape[axis], axis == of->rank - 1 ? "]" : "");
    text_line(&g->nodes, "%s [label=\"%s\", shape=oval, style=%s];", node, text_string(&label), style);
}

static void add_read(void *context, const value *v)
{
    graph *g = context;
    if (g->drawn_by[v->id] != g->now + 1)
        text_line(&g->edges, "%s -> s%d;", node_of(g, v), g->now);
    g->drawn_by[v->id] = g->now + 1;
}

static const char *call_label(arena *a, const call *c)
{
    text label = {.arena = a};
    for (int k = 0; k < c->result_count; k++)
        text_add(&label, "%s%s", k ? ", " : "", c->results[k].value->array->name);
    text_add(&label, " = %s(", call_function_name(c->kind));
    for (int k = 0; k < c->argument_count; k++)
        text_add(&label, "%s%s", k ? ", " : "", c->arguments[k].value->array->name);
    text_add(&label, ")");
    return text_string(&label);
}

static void add_block_ovals(graph *g, const event *e)
{
    const repetition *r = e->statement.repetition;
    for (const carried_value *c = r->carried; c < r->carried + r->carried_count; c++) {
        const char *inside = node_of(g, c->inside), *final = node_of(g, c->final);
        add_oval(g, e->kind == EVENT_TEST ? inside : final, c->inside->array, "solid");
        if (e->kind == EVENT_TEST && c->initial)
            text_line(&g->edges, "%s -> %s;", node_of(g, c->initial), inside);
        if (e->kind == EVENT_LEAVE) {
            text_line(&g->edges, "%s -> %s [style=dashed, constraint=false];", node_of(g, c->next), inside);
            text_line(&g->edges, "%s -> %s;", node_of(g, c->next), final);
        }
    }
}

static void add_event(graph *g, const event *e)
{
    arena *a = g->nodes.arena;
    const statement *s = &e->statement;
    const char *label = NULL;
    if (e->kind == EVENT_TEST) {
        const repetition *r = s->repetition;
        text_open(&g->nodes, "subgraph cluster_%d", g->now);
        text_line(&g->nodes, "label=\"%s%" PRId64 " passes%s\";", r->until || r->fixpoint ? "up to " : "", r->passes,
                  r->reverses ? ", reversed" : "");
        for (const restored_value *each = r->restored; each < r->restored + r->restored_count; each++) {
            add_oval(g, node_of(g, each->value), each->value->array, "solid");
            text_line(&g->edges, "%s -> %s [style=dotted];", node_of(g, each->was), node_of(g, each->value));
        }
        if (r->index)
            add_oval(g, node_of(g, r->index), r->index->array, "dotted");
        add_block_ovals(g, e);
        label = r->until ? arena_format(a, "until %s", print_comparison(a, r->until->body, r->until)) : NULL;
    } else if (e->kind == EVENT_LEAVE) {
        text_close(&g->nodes);
        add_block_ovals(g, e);
    } else if (s->kind == STATEMENT_NEST || s->kind == STATEMENT_CALL) {
        label = s->kind == STATEMENT_NEST ? print_nest(a, s->nest) : call_label(a, s->call);
    }
    if (label) {
        text_line(&g->nodes, "s%d [label=\"%s\"];", g->now, label);
        event_visit_reads(e, add_read, g);
    }
}

const char *print_graph(arena *a, const program *p)
{
    graph g = {{.arena = a}, {.arena = a, .depth = 1}, timeline_of(a, p), ARENA_NEW(a, int, p->value_count), 0};
    text_open(&g.nodes, "digraph program");
    text_line(&g.nodes, "node [shape=box, fontname=monospace];");
    for (int i = 0; i < p->input_count; i++)
        add_oval(&g, node_of(&g, p->inputs[i].value), p->inputs[i].value->array, "solid");
    for (; g.now < g.timeline.count; g.now++)
        add_event(&g, &g.timeline.events[g.now]);
    for (int o = 0; o < p->output_count; o++) {
        add_oval(&g, arena_format(a, "out%d", o), p->outputs[o]->array, "bold");
        text_line(&g.edges, "%s -> out%d;", node_of(&g, p->outputs[o]), o);
    }
    text_add(&g.nodes, "%s", text_string(&g.edges));
    text_close(&g.nodes);
    return text_string(&g.nodes);
}
