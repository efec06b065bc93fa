/* Any text is refused at a place within it, or gives a program whose printed form reads back, optimized too. */
#include "fuzz.h"

#include "lang/parse.h"
#include "lang/print_program.h"
#include "loopnest/verify.h"
#include "opt/pipeline.h"

#include <string.h>

enum { UNSIZED_EXTENT = 3 };

static void require_place(const hbltile_diag *diag, const char *source, size_t size)
{
    int lines = 1;
    for (size_t at = 0; at < size; at++)
        lines += source[at] == '\n' || source[at] == '\r';
    fuzz_require_refusal(diag);
    fuzz_require(diag->line >= 0 && diag->line <= lines && diag->column >= 0 && (size_t)diag->column <= size + 1,
                 "an error is within the text", diag->message);
}

/* The printed form is longer, so it may be past a limit. */
static void require_reading_back(arena *a, const program *p)
{
    const char *printed = print_program(a, p);
    hbltile_diag diag = {0};
    const program *again = loopnest_parse(a, printed, strlen(printed), NULL, &diag);
    if (again ? again->output_count != p->output_count : diag.status != HBLTILE_UNSUPPORTED)
        fuzz_require(false, "a printed program reads back",
                     arena_format(a, "%s%d:%d: %s", printed, diag.line, diag.column, diag.message));
}

static void require_valid(pass_id pass, const program *p)
{
    arena scratch = {0};
    hbltile_diag diag;
    if (!program_verify(&scratch, p, &diag))
        fuzz_require(
            false, "a pass leaves a valid program",
            arena_format(&scratch, "%s: %d:%d: %s", pipeline_pass_name(pass), diag.line, diag.column, diag.message));
    arena_free(&scratch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *source = (const char *)data;
    arena a = {0};
    hbltile_diag diag = {0};
    bindings given = {.default_type = DTYPE_F64, .default_extent = UNSIZED_EXTENT};
    const program *written = loopnest_parse(&a, source, size, &given, &diag);
    const pipeline_options passes = {.after_each = require_valid};
    const program *expanded = pipeline_run(&a, written, 0, PASS_LAST_ON_READING, &passes, &diag);
    if (expanded) {
        require_reading_back(&a, expanded);
        const program *optimized = pipeline_run(&a, expanded, PASS_LAST_ON_READING + 1, PASS_STORAGE, &passes, &diag);
        require_reading_back(&a, optimized);
        pipeline_run(&a, optimized, PASS_STORAGE + 1, PASS_LAST, &passes, &diag);
    }
    given.for_analysis = true;
    if (!expanded || !loopnest_parse(&a, source, size, &given, &diag))
        require_place(&diag, source, size);
    arena_free(&a);
    return 0;
}
