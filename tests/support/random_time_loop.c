#include "support/random_time_loop.h"

#include "base/random.h"
#include "base/text.h"
#include "machine/time_model.h"

enum { MAX_RANK = 3, BORDER = 2 };

typedef struct {
    arena *arena;
    uint64_t state;
    int rank, fields, extents[MAX_RANK];
    int statements;
    text declarations, body, outputs;
} maker;

static int pick(maker *m, int low, int high)
{
    return (int)random_between(&m->state, low, high);
}

static const char *any_field(maker *m)
{
    return arena_format(m->arena, "u%d", pick(m, 0, m->fields - 1));
}

/* The whole grid or its interior, shifted at random by up to `reach`. On one axis the subscript may be given. */
static const char *place(maker *m, bool is_interior, int reach, int axis, const char *given)
{
    text list = {.arena = m->arena};
    for (int k = 0; k < m->rank; k++) {
        const int shift = (is_interior ? BORDER : 0) + (pick(m, 0, 2) ? pick(m, -reach, reach) : 0);
        if (k == axis)
            text_add(&list, "%s%s", k ? "," : "", given);
        else
            text_add(&list, "%s%c%+d", k ? "," : "", (is_interior ? 'a' : 'i') + k, shift);
    }
    return text_string(&list);
}

static const char *whole(maker *m)
{
    return arena_format(m->arena, "%.*s", 2 * m->rank - 1, "i,j,k");
}

static const char *any_point(maker *m, const char *first)
{
    text list = {.arena = m->arena};
    for (int k = 0; k < m->rank; k++)
        text_add(&list, "%s%s", k ? "," : "",
                 first && !k ? first : arena_format(m->arena, "%d", pick(m, 0, m->extents[k] - 1)));
    return text_string(&list);
}

/* A line of points along an axis, or in one dimension a few. */
static const char *line_along(maker *m, int axis)
{
    text list = {.arena = m->arena};
    for (int k = 0; k < m->rank; k++)
        text_add(&list, "%s%c", k ? "," : "", k == axis ? 'i' + k : '3');
    return m->rank == 1 ? "r" : text_string(&list);
}

static const char *neighbours(maker *m, bool is_interior)
{
    text sum = {.arena = m->arena};
    const int reach = pick(m, 0, BORDER);
    for (int terms = pick(m, 1, 3); terms > 0; terms--)
        text_add(&sum, "%s0.%d * %s[%s]", sum.length ? " - " : "", pick(m, 1, 4), any_field(m),
                 place(m, is_interior, reach, -1, NULL));
    return text_string(&sum);
}

static void add_update(maker *m)
{
    const bool is_interior = !pick(m, 0, 2);
    const char *here = is_interior ? place(m, true, 0, -1, NULL) : whole(m);
    const int kind = pick(m, 0, 4);
    if (kind == 0) { /* as a wave's three levels are written */
        const char *newer = any_field(m), *older = any_field(m);
        text_line(&m->body, "next%d[%s] = %s - %s[%s]", m->statements, here, neighbours(m, is_interior), older, here);
        text_line(&m->declarations, "array next%d[%s]", m->statements, whole(m));
        text_line(&m->body, "next%d[%s] += s[t]", m->statements, any_point(m, NULL));
        text_line(&m->body, "%s[%s] = %s[%s]", older, whole(m), newer, whole(m));
        text_line(&m->body, "%s[%s] = next%d[%s]", newer, whole(m), m->statements, whole(m));
    } else {
        text_line(&m->body, "%s[%s] %s c[%s] * (%s)%s", any_field(m), here, kind == 1 ? "+=" : "=", here,
                  neighbours(m, is_interior), kind == 2 ? " + 0.01 * value(t)" : "");
    }
}

static void add_statement(maker *m)
{
    const int n = m->statements, axis = pick(m, 0, m->rank - 1);
    const char *u = any_field(m), *row = arena_format(m->arena, "%d", pick(m, 0, m->extents[axis] - 1));
    switch (pick(m, 0, 11)) {
    case 0:
        text_line(&m->body, "%s[%s] = %s[%s]", u, whole(m), any_field(m), whole(m));
        break;
    case 1: /* a wall */
        text_line(&m->body, "%s[%s] = -%s[%s]", u, place(m, false, 0, axis, "0"), u, place(m, false, 0, axis, "1"));
        break;
    case 2:
        text_line(&m->body, "%s[%s] += s[t]^2", u, any_point(m, NULL));
        break;
    case 3:
        text_line(&m->body, "%s[%s] += w[r,t]", u, any_point(m, "5*r+2"));
        break;
    case 4:
        text_line(&m->body, "R%d[t,r] = %s[%s]", n, u, any_point(m, "4*r+1"));
        text_add(&m->outputs, ", R%d", n);
        break;
    case 5:
        text_line(&m->body, "R%d[%c,t] = %s[%s]", n, m->rank == 1 ? 'r' : 'i' + axis, u, line_along(m, axis));
        text_add(&m->outputs, ", R%d", n);
        break;
    case 6:
        text_line(&m->body, "misfit += (%s[%s] - s[t])^2", u, place(m, false, 0, axis, row));
        break;
    case 7:
        text_line(&m->body, "peak%d[t] max= %s[%s]", n, u, whole(m));
        text_add(&m->outputs, ", peak%d", n);
        break;
    case 8: /* one point drives another, near or far */
        text_line(&m->body, "drive = 0.5 * drive + %s[%s]", u, any_point(m, "9"));
        text_line(&m->body, "%s[%s] += 0.1 * drive", any_field(m), any_point(m, pick(m, 0, 2) ? "10" : NULL));
        break;
    default:
        add_update(m);
    }
}

const char *support_random_time_loop(arena *a, uint64_t seed, time_loop_kind kind)
{
    const bool has_gradient = kind == TIME_LOOP_WITH_GRADIENT;
    static const int large[MAX_RANK][MAX_RANK] = {{9000}, {450, 14}, {60, 40, 6}};
    static const int small[MAX_RANK][MAX_RANK] = {{120}, {50, 14}, {30, 9, 5}};
    maker m = {a, seed, .declarations.arena = a, .body.arena = a, .outputs.arena = a};
    m.rank = pick(&m, 1, MAX_RANK);
    m.fields = pick(&m, 1, 3);
    text_line(&m.declarations, "size t = %d; size r = 6; array s[t]; misfit = 0; drive = 0", pick(&m, 2, 13));
    for (int k = 0; k < m.rank; k++) {
        const int shortest = kind == TIME_LOOP_SMALL ? small[m.rank - 1][k] : large[m.rank - 1][k];
        m.extents[k] = pick(&m, shortest, 2 * shortest);
        text_line(&m.declarations, "size %c = %d; size %c = %d", 'i' + k, m.extents[k], 'a' + k,
                  m.extents[k] - 2 * BORDER);
    }
    text_line(&m.declarations, "array c[%s]", whole(&m));
    for (int f = 0; f < m.fields; f++) {
        text_line(&m.declarations, "array u%d[%s] pad %d; u%d[%s] = x%d[%s]", f, whole(&m), !pick(&m, 0, 3), f,
                  whole(&m), f, whole(&m));
        if (!f || pick(&m, 0, 1))
            text_add(&m.outputs, ", u%d", f);
    }

    const int count = pick(&m, 2, 5), certain = pick(&m, 0, count - 1);
    for (; m.statements < count; m.statements++)
        (m.statements == certain ? add_update : add_statement)(&m);
    const char *gradient =
        arena_format(a, "misfit += u0[%s]^2; g = grad(misfit, c); h = grad(misfit, x0)\n", whole(&m));
    return arena_format(a, "%sfor t {\n%s}\n%soutput misfit%s%s\n", text_string(&m.declarations), text_string(&m.body),
                        has_gradient ? gradient : "", text_string(&m.outputs), has_gradient ? ", g, h" : "");
}

machine support_cramped_machine(arena *a, machine m, uint64_t seed)
{
    time_model *timing = ARENA_COPY(a, &time_model_default, 1);
    timing->seconds[WORK_MEMORY_LINE] = 1e-5;

    m.timing = timing;
    m.cache_count = 3;
    m.caches[1] = (cache_level){.bytes = 2 << 10, .line_bytes = 64, .ways = 8, .cores = 1};
    m.caches[2] = (cache_level){.bytes = 8 << 10 << seed % 3, .line_bytes = 64, .ways = 8, .cores = 1};
    return m;
}
