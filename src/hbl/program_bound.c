/* The bound is the first load of each input, the last store of each result, and the reloads that arguments about parts
 * of the program prove together. */
#include "hbl/program_bound.h"

#include "base/integer.h"
#include "base/text.h"
#include "hbl/loops/stencil.h"
#include "hbl/loops/wavefront.h"
#include "hbl/program/product.h"

#include <float.h>
#include <inttypes.h>
#include <isl/options.h>
#include <math.h>
#include <string.h>

enum {
    /* isl's operations for the dataflow, of which it does some millions in a second. */
    LEAST_WORK = 20000000,
    WORK_PER_STATEMENT = 20000,
    MAX_FORMULA_TERMS = 6,
    MAX_EXPLAINED = 12
};

/* A formula names what its terms leave out, or count too much, if that is more than this share of the bound. */
static const double NOTABLE_SHARE = 0.02;
static const double LEAST_SHARE = 1e-6; /* of an argument that is worth a mention */

/* A nest that reads only inputs. Its own bound holds in the program, but for a result that need not be stored. */
typedef struct {
    hbl_analysis *analysis;
    long double spared_bytes;
} lone_nest;

struct hbl_program {
    arena *arena;
    long double input_bytes, output_bytes;
    int unit; /* the size of all elements, or 1 if they differ */
    bool cut_short, stops_early;
    ledger ledger;
    product_list products;
    stencil_list stencils;
    wavefront_list wavefronts;
    int lone_count;
    lone_nest *lone;
};

static int unit_of(const access_program *accesses)
{
    int unit = 0;
    for (const access_statement *s = accesses->statements; s != accesses->statements + accesses->count; s++) {
        if ((unit && s->bytes != unit) || (s->sum_bytes && s->sum_bytes != s->bytes))
            return 1;
        unit = s->bytes;
    }
    return unit ? unit : 1;
}

static void find_arguments(hbl_program *p, dataflow *flow)
{
    word_classes classes = classes_find(flow);
    if (!flow_failed(flow)) {
        p->ledger = ledger_open(p->arena, &classes);
        p->products = products_find(&p->ledger);
        p->stencils = stencils_find(&p->ledger);
        p->cut_short |= flow_failed(flow) || flow->failures;
        p->wavefronts = wavefronts_find(&p->ledger); /* it is a search, which ends where its work does */
        flow_allow_work(flow, LEAST_WORK);
        if (!ledger_close(&p->ledger))
            p->products.count = p->stencils.count = p->wavefronts.count = 0;
    }
    p->cut_short |= flow_failed(flow);
    classes_release(&classes);
}

static void add_lone_nests(hbl_program *p, const access_program *accesses)
{
    for (const access_nest *n = accesses->lone; n != accesses->lone + accesses->lone_count; n++) {
        const array *result = n->nest->references[0].value->array;
        *ARENA_PUSH(p->arena, p->lone, p->lone_count) =
            (lone_nest){hbl_analyse(p->arena, n->nest),
                        n->is_output ? 0 : (long double)array_elements(result) * dtype_bytes(result->type)};
    }
}

hbl_program *hbl_program_analyse(arena *a, const access_program *accesses)
{
    hbl_program *p = ARENA_NEW(a, hbl_program, 1);
    *p = (hbl_program){
        .arena = a, .unit = unit_of(accesses), .cut_short = accesses->incomplete, .stops_early = accesses->stops_early};
    add_lone_nests(p, accesses);

    isl_ctx *isl = isl_ctx_alloc();
    if (!isl)
        arena_exhausted();
    isl_options_set_on_error(isl, ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(isl, LEAST_WORK + ((unsigned long)accesses->count * WORK_PER_STATEMENT));

    arena scratch = {0};
    dataflow flow;
    if (dataflow_find(&flow, &scratch, isl, accesses)) {
        p->input_bytes = flow.input_bytes;
        p->output_bytes = flow.output_bytes;
        find_arguments(p, &flow);
    } else {
        p->input_bytes = (long double)accesses->least_input_bytes;
        p->output_bytes = (long double)accesses->least_output_bytes;
        p->cut_short = true;
    }
    dataflow_release(&flow);
    isl_ctx_free(isl);
    arena_free(&scratch);
    return p;
}

static hbl_program_bound bound_of(const hbl_program *p, long double bytes, bool cut_short)
{
    const long double compulsory = p->input_bytes + p->output_bytes;
    return (hbl_program_bound){.bytes = (int64_t)fminl(bytes, (long double)INT64_MAX),
                               .real_bytes = (double)fminl(bytes < 0x1p53L ? bytes : bytes * (1 - 0x1p-44L), DBL_MAX),
                               .compulsory_bytes = (int64_t)fminl(compulsory, (long double)INT64_MAX),
                               .weakened = p->cut_short || cut_short,
                               .formula_in_bytes = p->unit == 1};
}

static bool counts(const argument *x)
{
    return x->share > LEAST_SHARE;
}

/* Equal terms are written once, and a number stands for whatever the terms leave out. */
static const char *formula_of(const hbl_program *p, const argument_list *list, long double bytes)
{
    text sum = {.arena = p->arena};
    bool *written = ARENA_NEW(p->arena, bool, list->count);
    int terms = 0, used = 0;
    long double rest = bytes;
    for (int k = 0; k < list->count; k++) {
        const argument *x = &list->items[k];
        used += counts(x);
        if (written[k] || !counts(x) || !x->formula || terms > MAX_FORMULA_TERMS)
            continue;
        double times = 0;
        for (int other = k; other < list->count; other++) {
            const argument *y = &list->items[other];
            if (counts(y) && y->formula && y->formula_bytes == x->formula_bytes &&
                strcmp(y->formula, x->formula) == 0) {
                written[other] = true;
                times += y->share;
            }
        }
        rest -= times * x->formula_bytes;
        const char *factor = describe_weight(p->arena, times);
        if (strcmp(factor, "1") == 0)
            text_add(&sum, "%s%s", terms++ ? " + " : "", x->formula);
        else
            text_add(&sum, "%s%s·(%s)", terms++ ? " + " : "", factor, x->formula);
    }

    if (!used)
        return "inputs + results";
    if (!terms || terms > MAX_FORMULA_TERMS)
        return arena_format(p->arena, "inputs + results + the reloads of %d part%s", used, used == 1 ? "" : "s");
    if (fabsl(rest) > NOTABLE_SHARE * bytes)
        text_add(&sum, " %s %s", rest > 0 ? "+" : "−", explain_number(p->arena, roundl(fabsl(rest) / p->unit)));
    return text_string(&sum);
}

static void explain_model(text *out, const hbl_program *p)
{
    text_line(out,
              "The model: fast memory starts empty, and only the program's results must end in slow memory. Every");
    text_line(out,
              "iteration runs once, with its operands in fast memory, in any legal order, fused or not. Sums may be");
    text_line(out, "reassociated, and copies left out. No term is factored out of a sum or shared between sums.");
    text_line(out, "A sum or a maximum that only scales other sums may be read while it runs, as in online softmax.");
    text_line(out, "Arrays with different names do not overlap.");
    if (p->stops_early)
        text_line(out, "A block that can stop early counts with its fewest passes.");
}

static void explain_argument(text *out, const argument *x)
{
    arena *a = out->arena;
    text_line(out, "%s: %s bytes more%s%s.", x->name, explain_number(a, floorl(x->bytes)), x->formula ? ", from " : "",
              x->formula ? x->formula : "");
    for (const char *line = x->proof; *line; line = strchr(line, '\n') + 1)
        text_line(out, "  %.*s", (int)(strchr(line, '\n') - line), line);
    if (x->share < 1 - LEAST_SHARE)
        text_line(out, "  Other parts count some of the same loads, so this one is taken %s times.",
                  describe_weight(a, x->share));
}

static const char *proof_of(const hbl_program *p, const argument_list *list, long double bytes)
{
    arena *a = p->arena;
    text out = {.arena = a};
    explain_model(&out, p);
    text_line(&out, "The inputs that are read have %s bytes, and the results %s.", explain_number(a, p->input_bytes),
              explain_number(a, p->output_bytes));

    int used = 0;
    long double unexplained = 0;
    for (const argument *x = list->items; x != list->items + list->count; x++) {
        if (!counts(x))
            continue;
        if (used++ == 0) {
            text_line(&out,
                      "A class is the partial sums of one element, or a word with what elementwise steps make of it.");
            text_line(&out,
                      "A stay is a time that it spends in fast memory. No load is counted twice in what follows.");
        }
        if (used <= MAX_EXPLAINED)
            explain_argument(&out, x);
        else
            unexplained += x->share * x->bytes;
    }
    if (used > MAX_EXPLAINED)
        text_line(&out, "%d more parts give %s bytes in the same ways.", used - MAX_EXPLAINED,
                  explain_number(a, floorl(unexplained)));
    if (!used)
        text_line(&out, "No word is proved to move again at this capacity.");
    if (p->cut_short || list->cut_short)
        text_line(&out, "A part of the program was left out, or a proof was cut short, so a higher bound may exist.");
    text_line(&out, "The traffic is at least %s bytes.", explain_number(a, bytes));
    return text_string(&out);
}

static void raise_to_lone_nest(const hbl_program *p, const lone_nest *n, int64_t capacity_bytes, bool explain,
                               hbl_program_bound *bound)
{
    hbl_bound own;
    hbltile_diag too_small;
    if (!hbl_bound_at(n->analysis, capacity_bytes, &own, &too_small))
        return;
    const long double bytes = (own.bytes < INT64_MAX ? (long double)own.bytes : own.real_bytes) - n->spared_bytes;
    if (bytes < bound->real_bytes)
        return;

    *bound = bound_of(p, bytes, own.weakened);
    bound->formula_in_bytes = own.formula_in_bytes;
    text formula = {.arena = p->arena}, proof = formula;
    text_add(&formula, "%s", own.formula);
    if (explain) {
        explain_model(&proof, p);
        text_line(&proof, "%s reads only inputs, so its own bound holds in the program.", n->analysis->nest->name);
        text_add(&proof, "%s", hbl_explain_bound(n->analysis, &own));
    }
    if (n->spared_bytes > 0) {
        const long double spared = n->spared_bytes / (own.formula_in_bytes ? 1 : n->analysis->unit);
        text_add(&formula, " − %s", explain_number(p->arena, spared));
        text_line(&proof, "Its result need not be stored, which leaves %s.", explain_number(p->arena, bytes));
    }
    bound->formula = text_string(&formula);
    bound->proof = explain ? text_string(&proof) : NULL;
}

hbl_program_bound hbl_program_bound_at(hbl_program *p, int64_t capacity_bytes, bool explain)
{
    argument_list list = {.arena = p->arena, .capacity_bytes = capacity_bytes, .unit = p->unit, .explains = explain};
    products_argue(&p->products, &list);
    chains_argue(&p->products, &list);
    pools_argue(&p->products, &p->ledger, &list);
    stencils_argue(&p->stencils, &list);
    wavefronts_argue(&p->wavefronts, &list);

    /* Traffic comes in whole elements. */
    const long double reloads = ceill(ledger_share_out(&p->ledger, &list, true) / p->unit) * p->unit;
    const long double bytes = p->input_bytes + p->output_bytes + reloads;
    hbl_program_bound bound = bound_of(p, bytes, list.cut_short);
    bound.formula = formula_of(p, &list, bytes);
    bound.proof = explain ? proof_of(p, &list, bytes) : NULL;
    for (const lone_nest *n = p->lone; n != p->lone + p->lone_count; n++)
        raise_to_lone_nest(p, n, capacity_bytes, explain, &bound);
    return bound;
}

hbl_program_bound hbl_program_bound_on_ranks(hbl_program *p, int64_t ranks, int64_t memory_bytes)
{
    argument_list list = {.arena = p->arena};
    products_argue_on_ranks(&p->products, ranks, memory_bytes, &list);
    return bound_of(p, floorl(ledger_share_out(&p->ledger, &list, false)), list.cut_short);
}
