/* `show`: the program that runs, as text or as a graph, with its cost. */
#include "base/integer.h"
#include "exec/executor.h"
#include "lang/print_graph.h"
#include "lang/print_program.h"
#include "loopnest/counting/flops.h"
#include "loopnest/support.h"
#include "report/adjoints.h"
#include "report/answers.h"
#include "report/c_file.h"
#include "report/json.h"
#include "report/mpi_report.h"
#include "report/program/groups.h"
#include "tune/record.h"

#include <math.h>

/* Those that are expected. The plan leaves them out, since they get their memory as they are made. */
static int64_t sparse_bytes(const program_plan *plan)
{
    double bytes = 0;
    for (const plan_buffer *b = plan->buffers; b != plan->buffers + plan->buffer_count; b++)
        bytes += b->array->sparse_axes ? array_expected_bytes(b->array) : 0;
    return (int64_t)fmin(bytes, 0x1p62);
}

/* A program that cannot run, with its types or at its size, has no such figures. */
static void add_memory(arena *a, const program *p, const machine *m, const settings *o, json_t *root)
{
    program_plan plan;
    hbltile_diag refusal;
    int64_t own = INT64_MAX;
    const plan_options options = {.threads = o->threads,
                                  .choose = record_choose,
                                  .snapshots = o->snapshots,
                                  .memory_bytes = o->memory_bytes,
                                  .runs_once = o->repeat <= 1};
    const bool runs = program_plan_make(a, p, m, &options, &plan, &refusal);
    report_adjoints(p, runs ? &plan : NULL, root);
    if (runs)
        own = saturating_add(saturating_add(plan.temporary_bytes, sparse_bytes(&plan)),
                             program_plan_workspace_bytes(&plan));
    report_add(root, "groups", runs ? report_groups(a, &plan) : json_array());
    report_add(root, "peak_bytes", report_at_most(saturating_add(own, executor_operand_bytes(p))));
    report_add(root, "temporary_bytes", report_at_most(own < INT64_MAX ? plan.temporary_bytes : own));
    const char *notice = own < INT64_MAX ? forms_memory_notice(a, plan.temporary_bytes, o) : NULL;
    if (notice)
        report_add(root, "notice", json_string(notice));
}

/* Only the finished program can be planned, so this has no figures of memory. Derivatives have no flops until they are
 * written out. */
static void show_after_pass(arena *a, const program_forms *p, const settings *o, json_t *root)
{
    const program *shown = forms_after(a, p, o, o->ranks ? TARGET_RANKS : TARGET_MACHINE, o->last_pass);
    report_add(root, "program", json_string(print_program(a, shown)));
    report_add(root, "flops", o->last_pass < PASS_DERIVATIVES ? json_null() : report_flops(flops_of_program(a, shown)));
    if (o->dot)
        report_add(root, "dot", json_string(print_graph(a, shown)));
}

bool report_show(arena *a, const program_forms *p, const settings *o, json_t *root, hbltile_diag *diag)
{
    machine m;
    if (p->c && o->ranks)
        return DIAG_FAIL(diag, HBLTILE_UNSUPPORTED, NOWHERE,
                         "C files do not run over ranks; `tile --ranks` gives their grids");
    if (p->c)
        return c_program_show(a, p, o, root, diag);
    if (o->stops_early) {
        show_after_pass(a, p, o, root);
        return true;
    }

    if (!forms_machine(a, o, &m, diag))
        return false;
    const pipeline_options passes = forms_pipeline(a, p, o, o->ranks ? TARGET_RANKS : TARGET_MACHINE);
    const program *runs = forms_after(a, p, o, passes.target, PASS_LAST_UNPACKED);
    const program *packed = pipeline_run(a, runs, PASS_PACK, PASS_LAST, &passes, diag);
    report_add(root, "program", json_string(print_program(a, runs)));
    report_add(root, "flops", report_flops(flops_of_program(a, packed)));
    if (o->ranks)
        return mpi_report_model(a, packed, &m, o, root, diag);
    add_memory(a, packed, &m, o, root);
    if (o->dot)
        report_add(root, "dot", json_string(print_graph(a, runs)));
    return true;
}
