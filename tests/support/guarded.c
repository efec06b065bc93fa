#include "support/guarded.h"

#include "base/integer.h"
#include "support/evaluate.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { WATCHED_BYTE = 0xff /* NaN in either type */ };

typedef struct {
    unsigned char *open, *data; /* `open` starts the accessible pages, which have an inaccessible one on either side */
    size_t page, open_bytes, data_bytes;
} guarded_buffer;

static guarded_buffer guard(const array *of, const void *contents, bool at_end)
{
    guarded_buffer b = {.page = (size_t)sysconf(_SC_PAGESIZE), .data_bytes = (size_t)buffer_bytes(of)};
    b.open_bytes = (size_t)round_up((int64_t)b.data_bytes + 1, (int64_t)b.page);
    unsigned char *pages = mmap(NULL, b.open_bytes + 2 * b.page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED || mprotect(pages + b.page, b.open_bytes, PROT_READ | PROT_WRITE) != 0)
        cr_assert_fail("no memory for %s", of->name);
    b.open = memset(pages + b.page, WATCHED_BYTE, b.open_bytes);
    b.data = b.open + (at_end ? b.open_bytes - b.data_bytes : 0);
    if (contents) {
        memcpy(b.data, contents, b.data_bytes);
        mprotect(b.open, b.open_bytes, PROT_READ);
    }
    return b;
}

static void release(const guarded_buffer *b, const char *what)
{
    const unsigned char *watched = b->data == b->open ? b->data + b->data_bytes : b->open;
    for (size_t at = 0; at < b->open_bytes - b->data_bytes; at++)
        if (watched[at] != WATCHED_BYTE)
            cr_assert_fail("a write outside an array, in: %s", what);
    munmap(b->open - b->page, b->open_bytes + 2 * b->page);
}

void support_check_runner(const program *p, program_runner *run, void *context, const char *what)
{
    arena a = {0};
    int count = p->input_count + p->output_count;
    void **inputs = support_random_inputs(&a, p, 1), **wanted = support_evaluate(&a, p, inputs);
    guarded_buffer *buffers = ARENA_NEW(&a, guarded_buffer, count);
    void **data = ARENA_NEW(&a, void *, count);
    for (int at_end = 0; at_end < 2; at_end++) {
        for (int b = 0; b < count; b++) {
            buffers[b] = b < p->input_count ? guard(p->inputs[b].value->array, inputs[b], at_end)
                                            : guard(p->outputs[b - p->input_count]->array, NULL, at_end);
            data[b] = buffers[b].data;
        }
        run(context, (const void *const *)data, data + p->input_count);
        support_assert_outputs(p, data + p->input_count, wanted, what);
        for (int b = 0; b < count; b++)
            release(&buffers[b], what);
    }
    arena_free(&a);
}

static void run_executor(void *e, const void *const *inputs, void *const *outputs)
{
    hbltile_diag diag;
    cr_assert(executor_run(e, inputs, outputs, &diag), "%s", diag.message);
}

void support_check_executor(const program *p, const machine *m, const plan_options *options, const char *what)
{
    arena a = {0};
    hbltile_diag diag;
    cr_log_info("%s", what); /* --verbose shows it, which places a crash */
    executor *e = executor_make(&a, p, m, options, &diag);
    cr_assert(e, "%s, in: %s", diag.message, what);
    cr_assert(!executor_notice(e), "%s, in: %s", executor_notice(e), what);
    support_check_runner(p, run_executor, e, what);
    executor_free(e);
    arena_free(&a);
}

machine support_machine(const char *target)
{
    machine m;
    setenv("HBLTILE_TARGET", target ? target : "native", 1);
    if (!machine_detect(&m, NULL))
        cr_skip_test("this processor lacks %s", target);
    return m;
}

machine support_wide_machine(void)
{
    machine m = support_machine(NULL);
    m.vector.bytes = 64;
    m.vector.registers = 32;
    return m;
}

const device *support_device(void)
{
    const char *kind = getenv("HBLTILE_TEST_DEVICE");
    hbltile_diag diag;
    const device *d = device_open(kind && !strcmp(kind, "cuda") ? DEVICE_CUDA : DEVICE_OPENCL, 0, &diag);
    cr_assert(d, "%s", diag.message);
    return d;
}
