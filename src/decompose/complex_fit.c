/* In the program, X is the tensor, U00, U01, ... are the factors, and W is the weights or the core. Mode k has the
 * index ik, and its factor's columns rk, sk or mk; in a CP decomposition all modes share r, s and m. */
#include "decompose/complex_fit.h"

#include "base/pages.h"
#include "base/random.h"
#include "base/text.h"
#include "decompose/dense_tree.h"
#include "decompose/sparse_tensor.h"
#include "decompose/tucker/tucker.h"
#include "exec/buffer.h"
#include "exec/sparse/data.h"
#include "lang/parse.h"
#include "opt/pipeline.h"

#include <math.h>
#include <string.h>

enum { MAX_INDICES = NEST_MAX_LOOPS - 4 }; /* beside the two over parts, and two for the columns */

static const double NEGLIGIBLE = 1e-14; /* share of a Gram matrix's largest eigenvalue */

struct complex_fit {
    const program *program;
    executor *sweep;
    double sweeps_to_compile; /* they start on built-in kernels, until a compiler would have repaid its time */
    sparse_data entries;
    int unread;     /* 1 if the first factor is replaced before it is read, and so is no input; else 0 */
    void **inputs;  /* the factors, then the tensor */
    void **outputs; /* the new factors, W, and |X - model|^2 - |X|^2 */
};

typedef struct {
    arena *arena;
    const cp *d;
    text text;
} writer;

static const char *column(const writer *w, char letter, int mode)
{
    return w->d->settings.ranks ? arena_format(w->arena, "%c%d", letter, mode) : arena_format(w->arena, "%c", letter);
}

/* Of the tensor times the factors of all modes but the kept ones. In a core, `mode` has the columns named `letter`. */
static const char *subscripts(const writer *w, mode_range kept, int mode, char letter)
{
    const cp *d = w->d;
    text t = {.arena = w->arena};
    for (int k = 0; k < d->order; k++)
        if (k >= kept.first && k < kept.end)
            text_add(&t, ",i%d", k);
        else if (d->settings.ranks)
            text_add(&t, ",%c%d", k == mode ? letter : 'r', k);
    if (!d->settings.ranks && kept.end - kept.first < d->order)
        text_add(&t, ",r");
    return text_string(&t) + 1;
}

static const char *core(const writer *w, int mode, char letter)
{
    return subscripts(w, (mode_range){0, 0}, mode, letter);
}

static const char *projection(const writer *w, mode_range kept)
{
    const char *indices = subscripts(w, kept, -1, 0);
    return kept.end - kept.first == w->d->order ? arena_format(w->arena, "X[%s]", indices)
                                                : arena_format(w->arena, "Y%d_%d[%s]", kept.first, kept.end, indices);
}

static void write_gram(writer *w, int k)
{
    text_line(&w->text, "G%d[r,s] = U%02d[i%d,r] * conj(U%02d[i%d,s])", k, k, k, k, k);
}

/* The normal equations go through eigenvalues, so that singular ones have a solution too. */
static void write_least_squares(writer *w, int k, const char *y)
{
    text *t = &w->text;
    text_add(t, "H[r,s] = 1");
    for (int other = 0; other < w->d->order; other++)
        if (other != k)
            text_add(t, " * G%d[r,s]", other);
    text_line(t, "; L[m], E[r,m] = eigh(H[r,s]); D[m] = L[m] + %.17g", w->d->settings.ridge);
    text_line(t, "D[m] = when(D[m] > %g * L[0], 1 / D[m]); P[r,s] = E[r,m] * D[m] * conj(E[s,m])", NEGLIGIBLE);
    text_line(t, "S%d[i%d,s] = %s * P[r,s]; W[r] = sqrt(sum(i%d: abs(S%d[i%d,r])^2))", k, k, y, k, k, k);
    text_line(t, "U%02d[i%d,r] = S%d[i%d,r] / (W[r] + (W[r] == 0))", k, k, k, k);
    write_gram(w, k);
    if (k == w->d->order - 1)
        text_line(
            t,
            "change = sum(r, s: W[r] * real(H[r,s] * G%d[r,s]) * W[s]) - 2 * sum(i%d, r: real(conj(S%d[i%d,r]) * %s))",
            k, k, k, k, y);
}

/* If Y has fewer columns than the factor, one step of subspace iteration spans them all, and qr fills up the rest. */
static void write_leading_vectors(writer *w, int k, const char *y)
{
    text *t = &w->text;
    if (cp_rank_of(w->d, k) <= tucker_columns(w->d, k)) {
        text_line(t, "U%02d[i%d,r%d], S%d[r%d], V%d[%s] = svd(%s)", k, k, k, k, k, k, core(w, k, 'r'), y);
    } else {
        text_line(t, "V%d[%s] = U%02d[i%d,s%d] * conj(%s)", k, core(w, k, 's'), k, k, k, y);
        text_line(t, "B%d[i%d,s%d] = %s * V%d[%s]", k, k, k, y, k, core(w, k, 's'));
        text_line(t, "U%02d[i%d,r%d], R%d[r%d,s%d] = qr(B%d[i%d,s%d])", k, k, k, k, k, k, k, k, k);
    }
    if (k == w->d->order - 1)
        text_line(t, "W[%s] = conj(U%02d[i%d,r%d]) * %s; change = -sum(%s: abs(W[%s])^2)", core(w, k, 'r'), k, k, k, y,
                  core(w, k, 'r'), core(w, k, 'r'));
}

/* Makes the core's slices orthogonal, with the largest first, as for a real tensor. */
static void write_rotation(writer *w, int k)
{
    text *t = &w->text;
    text_line(t, "C%d[r%d,s%d] = W[%s] * conj(W[%s])", k, k, k, core(w, k, 'r'), core(w, k, 's'));
    text_line(t, "L%d[m%d], E%d[r%d,m%d] = eigh(C%d[r%d,s%d])", k, k, k, k, k, k, k, k);
    text_line(t, "W[%s] = conj(E%d[r%d,m%d]) * W[%s]", core(w, k, 'm'), k, k, k, core(w, k, 'r'));
    text_line(t, "U%02d[i%d,m%d] = U%02d[i%d,r%d] * E%d[r%d,m%d]", k, k, k, k, k, k, k, k, k);
}

/* Updates these modes in turn. A dense tensor's are halved again and again, so that a sweep reads it only twice. */
static void write_updates(writer *w, mode_range modes, bool halves)
{
    const char *source = projection(w, modes);
    if (modes.end - modes.first == 1) {
        (w->d->settings.ranks ? write_leading_vectors : write_least_squares)(w, modes.first, source);
        return;
    }

    const int middle = (modes.first + modes.end) / 2;
    for (mode_range part = {.end = modes.first}; part.end < modes.end;) {
        part = (mode_range){part.end, !halves ? part.end + 1 : part.end < middle ? middle : modes.end};
        text_add(&w->text, "array %s c128; %s = %s", projection(w, part), projection(w, part), source);
        for (int k = modes.first; k < modes.end; k++)
            if (k < part.first || k >= part.end)
                text_add(&w->text, " * conj(U%02d[i%d,%s])", k, k, column(w, 'r', k));
        text_add(&w->text, "\n");
        write_updates(w, part, halves);
    }
}

static const char *sweep_source(arena *a, const cp *d, const cp_tensor *tensor)
{
    writer w = {a, d, {.arena = a}};
    const mode_range all = {0, d->order};
    for (int k = 0; k < d->order; k++) {
        text_line(&w.text, "size i%d = %lld; size %s, %s, %s = %d", k, (long long)d->shape[k], column(&w, 'r', k),
                  column(&w, 's', k), column(&w, 'm', k), cp_rank_of(d, k));
        text_line(&w.text, "array U%02d[i%d,%s] c128", k, k, column(&w, 'r', k));
        if (!d->settings.ranks)
            write_gram(&w, k);
    }
    if (tensor->is_dense)
        text_line(&w.text, "array %s %s", projection(&w, all), dtype_name(dtype_complex(tensor->type)));
    else
        text_line(&w.text, "array %s c128 sparse(%lld)", projection(&w, all), (long long)d->entries);

    write_updates(&w, all, tensor->is_dense);
    for (int k = 0; d->settings.ranks && k < d->order; k++)
        write_rotation(&w, k);
    text_add(&w.text, "output ");
    for (int k = 0; k < d->order; k++)
        text_add(&w.text, "U%02d, ", k);
    text_add(&w.text, "W, change");
    return text_string(&w.text);
}

/* The columns get the length 1. Their squares need the range of a long double. */
static void start(cp *d, int mode, const double *block)
{
    const int64_t width = 2 * (int64_t)cp_rank_of(d, mode), count = d->shape[mode] * width;
    double *parts = d->complex_fit->inputs[mode];
    uint64_t state = d->settings.seed;
    state = random_bits(&state) + (uint64_t)mode;
    state = random_bits(&state);
    for (int64_t at = 0; at < count; at++)
        parts[at] = block ? block[at] : 2 * random_unit(&state) - 1;

    for (int64_t first = 0; first < width; first += 2) {
        long double squares = 0;
        for (int64_t at = first; at < count; at += width)
            squares += (long double)parts[at] * parts[at] + (long double)parts[at + 1] * parts[at + 1];
        const long double scale = squares > 0 ? 1 / sqrtl(squares) : 0;
        for (int64_t at = first; at < count; at += width) {
            parts[at] = (double)(parts[at] * scale);
            parts[at + 1] = (double)(parts[at + 1] * scale);
        }
    }
}

static bool start_from_seed(cp *d, hbltile_diag *diag)
{
    (void)diag;
    for (int mode = 0; mode < d->order; mode++)
        start(d, mode, NULL);
    return true;
}

static bool sweep(cp *d, double *fit, hbltile_diag *diag)
{
    complex_fit *s = d->complex_fit;
    if (s->sweeps_to_compile-- < 1) {
        executor_free(s->sweep);
        s->sweep = dense_tree_compile(d, s->program, 0, diag);
        s->sweeps_to_compile = INFINITY;
    }
    if (!s->sweep || !executor_run(s->sweep, (const void *const *)s->inputs + s->unread, s->outputs, diag))
        return false;
    for (int mode = 0; mode < d->order; mode++) {
        void *old = s->inputs[mode];
        s->inputs[mode] = s->outputs[mode];
        s->outputs[mode] = old;
    }

    const double share = 1 + *(const double *)s->outputs[d->order + 1] / d->squared_norm;
    *fit = share < 0 ? 1 : 1 - sqrt(share);
    return isfinite(*fit) || cp_broke_down(d, diag);
}

static void copy_result(const cp *d, int number, double *data)
{
    arena scratch = {0};
    const int64_t bytes = buffer_bytes(cp_array(&scratch, d, number));
    arena_free(&scratch);
    memcpy(data, (number < d->order ? d->complex_fit->inputs : d->complex_fit->outputs)[number], (size_t)bytes);
}

static const cp_method complex_method = {start, start_from_seed, sweep, NULL, NULL, copy_result};

bool complex_fit_check_settings(const cp *d, hbltile_diag *diag)
{
    const cp_settings *s = &d->settings;
    const char *refused = s->mask != MASK_NONE      ? "a mask"
                          : s->loss != LOSS_SQUARES ? "a loss other than squares"
                          : s->nonnegative          ? "nonnegative"
                          : d->comm                 ? "a decomposition over ranks"
                                                    : NULL;
    return !refused || DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                                 "%s holds complex numbers, but %s is for real ones", d->name, refused);
}

/* Gives the sum of its squares. */
static double measure(cp *d, cp_tensor *tensor)
{
    if (!tensor->is_dense) {
        coo_canonicalize(&tensor->entries, d->settings.threads);
        d->entries = tensor->entries.count / 2;
        return sparse_tensor_squares(&tensor->entries);
    }
    d->entries = 1;
    for (int mode = 0; mode < d->order; mode++)
        d->entries *= d->shape[mode];
    return dense_tree_squares(d, tensor, 2 * d->entries);
}

bool complex_fit_make(cp *d, cp_tensor *tensor, hbltile_diag *diag)
{
    const int most_modes = d->settings.ranks ? MAX_INDICES / 2 : MAX_INDICES;
    if (d->order > most_modes)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE, "%s has %d modes, but a complex one may have %d here",
                         d->name, d->order, most_modes);
    if (!cp_allocate(d, measure(d, tensor), diag))
        return false;

    arena *a = &d->arena;
    const char *source = sweep_source(a, d, tensor);
    const program *p = loopnest_parse(a, source, strlen(source), NULL, diag);
    p = p ? pipeline_run(a, p, 0, PASS_LAST, &(pipeline_options){.target = TARGET_MACHINE}, diag) : NULL;
    complex_fit *s = d->complex_fit = ARENA_NEW(a, complex_fit, 1);
    const plan_options at_once = {.threads = d->settings.threads, .compile = COMPILE_NEVER};
    s->sweep = p ? executor_make(a, p, &d->machine, &at_once, diag) : NULL;
    if (!s->sweep)
        return false;
    s->program = p;
    s->sweeps_to_compile = plan_compiles_always(COMPILE_AUTO) ? 0 : program_plan_runs_to_repay(executor_plan(s->sweep));

    s->unread = d->order + 1 - p->input_count;
    s->inputs = ARENA_NEW(a, void *, d->order + 1);
    s->outputs = ARENA_NEW(a, void *, p->output_count);
    for (int mode = 0; mode < d->order; mode++)
        s->inputs[mode] = pages_alloc(a, buffer_bytes(p->outputs[mode]->array), 1);
    for (int o = 0; o < p->output_count; o++)
        s->outputs[o] = pages_alloc(a, buffer_bytes(p->outputs[o]->array), 1);
    s->inputs[d->order] = tensor->is_dense ? (void *)tensor->data : &s->entries;
    if (!tensor->is_dense)
        sparse_from_coo(&s->entries, p->inputs[p->input_count - 1].value->array, &tensor->entries);
    d->method = &complex_method;
    return true;
}

void complex_fit_free(complex_fit *fit)
{
    if (!fit)
        return;
    executor_free(fit->sweep);
    sparse_clear(&fit->entries);
}
