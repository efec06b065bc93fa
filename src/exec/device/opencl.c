/* OpenCL 1.2. Each device has one queue, which runs its commands in order. A buffer is no address here, so an address
 * is made of the buffer's number in the high bits, and the bytes from its start. */
#include "exec/device/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From CL/cl.h. */
enum {
    CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
    CL_OUT_OF_RESOURCES = -5,
    CL_OUT_OF_HOST_MEMORY = -6,
    CL_INVALID_BINARY = -42,
    CL_INVALID_ARG_SIZE = -51,
    CL_INVALID_WORK_GROUP_SIZE = -54
};
enum {
    CL_DEVICE_MAX_COMPUTE_UNITS = 0x1002,
    CL_DEVICE_MAX_WORK_GROUP_SIZE = 0x1004,
    CL_DEVICE_MAX_CLOCK_FREQUENCY = 0x100C,
    CL_DEVICE_MAX_MEM_ALLOC_SIZE = 0x1010,
    CL_DEVICE_SINGLE_FP_CONFIG = 0x101B,
    CL_DEVICE_GLOBAL_MEM_SIZE = 0x101F,
    CL_DEVICE_LOCAL_MEM_SIZE = 0x1023,
    CL_DEVICE_NAME = 0x102B,
    CL_DRIVER_VERSION = 0x102D,
    CL_DEVICE_VERSION = 0x102F,
    CL_DEVICE_DOUBLE_FP_CONFIG = 0x1032,
    CL_PROGRAM_BINARY_SIZES = 0x1165,
    CL_PROGRAM_BINARIES = 0x1166,
    CL_PROGRAM_BUILD_LOG = 0x1183
};
enum { CL_DEVICE_TYPE_CPU = 2, CL_DEVICE_TYPE_GPU = 4, CL_DEVICE_TYPE_ACCELERATOR = 8 };
enum { CL_MEM_READ_WRITE = 1, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT = 1 << 7 };

enum { OFFSET_BITS = 44, MAX_BUFFERS = 1 << 18, MAX_PLATFORMS = 32, MAX_TEXT = 300 };

/* Each is a result, a member, the symbol and the parameters. */
#define FUNCTIONS(F)                                                                                                   \
    F(int, platforms, "clGetPlatformIDs", unsigned room, void **platforms, unsigned *count)                            \
    F(int, devices, "clGetDeviceIDs", void *platform, uint64_t type, unsigned room, void **devices, unsigned *count)   \
    F(int, device_info, "clGetDeviceInfo", void *handle, unsigned name, size_t room, void *answer, size_t *size)       \
    F(void *, create_context, "clCreateContext", const intptr_t *properties, unsigned count, void *const *devices,     \
      void (*notify)(void), void *data, int *code)                                                                     \
    F(int, release_context, "clReleaseContext", void *context)                                                         \
    F(void *, create_queue, "clCreateCommandQueue", void *context, void *handle, uint64_t properties, int *code)       \
    F(void *, from_source, "clCreateProgramWithSource", void *context, unsigned count, const char **sources,           \
      const size_t *lengths, int *code)                                                                                \
    F(void *, from_binary, "clCreateProgramWithBinary", void *context, unsigned count, void *const *devices,           \
      const size_t *sizes, char *const *binaries, int *statuses, int *code)                                            \
    F(int, build, "clBuildProgram", void *program, unsigned count, void *const *devices, const char *options,          \
      void (*notify)(void), void *data)                                                                                \
    F(int, build_info, "clGetProgramBuildInfo", void *program, void *handle, unsigned name, size_t room, void *answer, \
      size_t *size)                                                                                                    \
    F(int, program_info, "clGetProgramInfo", void *program, unsigned name, size_t room, void *answer, size_t *size)    \
    F(int, release_program, "clReleaseProgram", void *program)                                                         \
    F(void *, create_kernel, "clCreateKernel", void *program, const char *name, int *code)                             \
    F(int, set_argument, "clSetKernelArg", void *kernel, unsigned place, size_t size, const void *argument)            \
    F(int, release_kernel, "clReleaseKernel", void *kernel)                                                            \
    F(void *, create_buffer, "clCreateBuffer", void *context, uint64_t flags, size_t bytes, void *host, int *code)     \
    F(int, release_buffer, "clReleaseMemObject", void *buffer)                                                         \
    F(int, write, "clEnqueueWriteBuffer", void *queue, void *buffer, unsigned blocks, size_t offset, size_t bytes,     \
      const void *from, EVENTS)                                                                                        \
    F(int, read, "clEnqueueReadBuffer", void *queue, void *buffer, unsigned blocks, size_t offset, size_t bytes,       \
      void *to, EVENTS)                                                                                                \
    F(int, copy, "clEnqueueCopyBuffer", void *queue, void *from, void *to, size_t from_offset, size_t to_offset,       \
      size_t bytes, EVENTS)                                                                                            \
    F(int, launch, "clEnqueueNDRangeKernel", void *queue, void *kernel, unsigned rank, const size_t *offset,           \
      const size_t *items, const size_t *group, EVENTS)                                                                \
    F(int, finish, "clFinish", void *queue)
#define EVENTS unsigned wait_count, void *const *waits, void **event
#define NO_EVENTS 0, NULL, NULL

#define DECLARE(result, member, symbol, ...) result (*member)(__VA_ARGS__); // NOLINT(*-macro-parentheses): a name
static struct {
    bool is_loaded;
    FUNCTIONS(DECLARE)
} cl;

/* Number 0 stays NULL. Only the pages in use take memory. */
static void *buffers[MAX_BUFFERS];
static pthread_mutex_t numbering = PTHREAD_MUTEX_INITIALIZER;

/* A driver that compiles with LLVM takes over the signals that end a process, and with them Ctrl-C. */
typedef struct {
    struct sigaction actions[SIGSYS + 1];
} signal_handlers;

static void note_handlers(signal_handlers *before)
{
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &before->actions[number]);
}

static bool is_llvms(const struct sigaction *action)
{
    void *handler;
    Dl_info place;
    memcpy((void *)&handler, (const void *)&action->sa_handler, sizeof handler);
    return dladdr(handler, &place) && place.dli_fname && strstr(place.dli_fname, "libLLVM");
}

static void restore_handlers(const signal_handlers *before)
{
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != before->actions[number].sa_handler &&
            is_llvms(&now) && !is_llvms(&before->actions[number]))
            sigaction(number, &before->actions[number], NULL);
    }
}

static bool load_library(hbltile_diag *diag)
{
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE,
                         "--device opencl needs OpenCL and a driver (Debian: pocl-opencl-icd, or your GPU's): %s",
                         dlerror());
    const char *missing = NULL;
#define FIND(result, member, symbol, ...) driver_find(library, symbol, (void *)&cl.member, &missing);
    FUNCTIONS(FIND)
    cl.is_loaded = !missing;
    return !missing || DIAG_FAIL(diag, HBLTILE_SYSTEM, NOWHERE, "the OpenCL library lacks %s", missing);
}

/* The GPUs of all platforms come first. Gives the number of devices. */
static int list_devices(void *found[DEVICE_MAX_NUMBER + 1])
{
    static const uint64_t types[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ACCELERATOR, CL_DEVICE_TYPE_CPU};
    void *platforms[MAX_PLATFORMS];
    unsigned platform_count = 0, count = 0;
    if (cl.platforms(MAX_PLATFORMS, platforms, &platform_count))
        return 0;
    for (size_t t = 0; t < sizeof types / sizeof *types; t++)
        for (unsigned p = 0; p < platform_count && p < MAX_PLATFORMS && count <= DEVICE_MAX_NUMBER; p++) {
            const unsigned room = DEVICE_MAX_NUMBER + 1 - count;
            unsigned more = 0;
            if (cl.devices(platforms[p], types[t], room, found + count, &more) == 0)
                count += more < room ? more : room;
        }
    return (int)count;
}

/* An unsigned answer of 4 or 8 bytes, or 0. */
static int64_t ask(const device *d, unsigned name)
{
    union {
        uint32_t narrow;
        int64_t wide;
    } answer = {.wide = 0};
    size_t size = 0;
    if (cl.device_info(d->handle, name, sizeof answer, &answer, &size))
        return 0;
    return size == sizeof answer.narrow ? answer.narrow : answer.wide;
}

static void ask_text(const device *d, unsigned name, char answer[MAX_TEXT])
{
    if (cl.device_info(d->handle, name, MAX_TEXT, answer, NULL))
        *answer = '\0';
}

static void describe(device *d)
{
    gpu *g = &d->description;
    char name[MAX_TEXT], version[MAX_TEXT], drivers_version[MAX_TEXT];
    ask_text(d, CL_DEVICE_NAME, name);
    ask_text(d, CL_DEVICE_VERSION, version);
    ask_text(d, CL_DRIVER_VERSION, drivers_version);
    snprintf(g->name, sizeof g->name, "%.*s", (int)sizeof g->name - 1, name);

    const int64_t cores = ask(d, CL_DEVICE_MAX_COMPUTE_UNITS), megahertz = ask(d, CL_DEVICE_MAX_CLOCK_FREQUENCY);
    g->cores = cores ? cores : g->cores;
    g->hertz = megahertz ? megahertz * 1000000 : g->hertz;
    g->block_threads = ask(d, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    g->shared_bytes = ask(d, CL_DEVICE_LOCAL_MEM_SIZE);
    g->memory_bytes = ask(d, CL_DEVICE_GLOBAL_MEM_SIZE);
    g->f64_lanes = ask(d, CL_DEVICE_DOUBLE_FP_CONFIG) ? g->f64_lanes : 0;
    const int64_t largest = ask(d, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    d->largest_buffer = largest >> OFFSET_BITS ? (INT64_C(1) << OFFSET_BITS) - 1 : largest;

    const bool rounds = ask(d, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    snprintf(d->options, sizeof d->options, "-w -cl-std=CL1.2%s",
             rounds ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    snprintf(d->identity, sizeof d->identity, "%s\n%s\n%s\n%s", name, version, drivers_version, d->options);
}

static bool open_loaded(device *d, hbltile_diag *diag)
{
    void *found[DEVICE_MAX_NUMBER + 1];
    const int count = list_devices(found);
    if (d->number >= count)
        return driver_refuse_number(d, count, diag);
    d->handle = found[d->number];
    describe(d);

    int code = 0;
    d->context = cl.create_context(NULL, 1, &d->handle, NULL, NULL, &code);
    if (!code)
        d->queue = cl.create_queue(d->context, d->handle, 0, &code);
    if (code && d->context)
        cl.release_context(d->context);
    return !code || driver_fail(d, code, "open the device", diag);
}

static bool open_device(device *d, hbltile_diag *diag)
{
    signal_handlers before;
    note_handlers(&before);
    const bool opened = (cl.is_loaded || load_library(diag)) && open_loaded(d, diag);
    restore_handlers(&before);
    return opened;
}

static const char *error_name(int code)
{
    switch (code) {
    case CL_OUT_OF_RESOURCES:
        return "out of resources";
    case CL_INVALID_ARG_SIZE:
        return "its arguments are too large";
    case CL_INVALID_WORK_GROUP_SIZE:
        return "its blocks have too many threads";
    default:
        return NULL;
    }
}

static bool lacks_memory(int code)
{
    return code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY;
}

/* One at a time: some drivers do not survive more, although the specification allows them. */
static int build(const device *d, void *program)
{
    static pthread_mutex_t building = PTHREAD_MUTEX_INITIALIZER;
    signal_handlers before;
    pthread_mutex_lock(&building);
    note_handlers(&before);
    const int code = cl.build(program, 1, &d->handle, d->options, NULL, NULL);
    restore_handlers(&before);
    pthread_mutex_unlock(&building);
    return code;
}

static int fetch_binary(void *program, cached_binary *binary)
{
    const int code = cl.program_info(program, CL_PROGRAM_BINARY_SIZES, sizeof binary->size, &binary->size, NULL);
    if (code || !binary->size)
        return code ? code : CL_INVALID_BINARY;
    binary->bytes = malloc(binary->size);
    return binary->bytes
               ? cl.program_info(program, CL_PROGRAM_BINARIES, sizeof binary->bytes, (void *)&binary->bytes, NULL)
               : CL_OUT_OF_HOST_MEMORY;
}

static void refuse_source(const device *d, void *program, int code, hbltile_diag *diag)
{
    size_t size = 0;
    cl.build_info(program, d->handle, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = calloc(size + 1, 1);
    if (log)
        cl.build_info(program, d->handle, CL_PROGRAM_BUILD_LOG, size, log, NULL);
    driver_refuse_source(d, code, log, diag);
    free(log);
}

static bool compile(const device *d, const char *source, cached_binary *binary, hbltile_diag *diag)
{
    int code = 0;
    void *program = cl.from_source(d->context, 1, &source, NULL, &code);
    if (code)
        return driver_refuse_source(d, code, NULL, diag);

    code = build(d, program);
    if (!code)
        code = fetch_binary(program, binary);
    if (code)
        refuse_source(d, program, code, diag);
    cl.release_program(program);
    return !code;
}

static int load(const device *d, cached_binary binary, void **module)
{
    int code = 0;
    void *program = cl.from_binary(d->context, 1, &d->handle, &binary.size, &binary.bytes, NULL, &code);
    if (!code)
        code = build(d, program);
    if (code && program)
        cl.release_program(program);
    *module = code ? NULL : program;
    return code;
}

static void unload(const device *d, void *module)
{
    (void)d;
    cl.release_program(module);
}

static int find_kernel(const device *d, void *module, const char *name, int shared_bytes, void **kernel)
{
    (void)shared_bytes;
    (void)d;
    int code = 0;
    *kernel = cl.create_kernel(module, name, &code);
    return code;
}

static void release_kernel(void *kernel)
{
    cl.release_kernel(kernel);
}

static void **buffer_of(const void *address)
{
    return &buffers[(uintptr_t)address >> OFFSET_BITS];
}

static size_t offset_of(const void *address)
{
    return (uintptr_t)address & ((UINT64_C(1) << OFFSET_BITS) - 1);
}

static int allocate(const device *d, int64_t bytes, void **address)
{
    int code = 0;
    void *buffer = cl.create_buffer(d->context, CL_MEM_READ_WRITE, (size_t)bytes, NULL, &code);
    if (code)
        return code;

    uintptr_t number = 1;
    pthread_mutex_lock(&numbering);
    while (number < MAX_BUFFERS && buffers[number])
        number++;
    if (number < MAX_BUFFERS)
        buffers[number] = buffer;
    pthread_mutex_unlock(&numbering);
    if (number == MAX_BUFFERS) {
        cl.release_buffer(buffer);
        return CL_MEM_OBJECT_ALLOCATION_FAILURE;
    }
    *address = (void *)(number << OFFSET_BITS); // NOLINT(performance-no-int-to-ptr): it is never dereferenced
    return 0;
}

static void release(const device *d, void *address)
{
    (void)d;
    cl.release_buffer(*buffer_of(address));
    pthread_mutex_lock(&numbering);
    *buffer_of(address) = NULL;
    pthread_mutex_unlock(&numbering);
}

static int copy(const device *d, void *stream, copy_direction direction, void *to, const void *from, int64_t bytes)
{
    (void)stream;
    if (direction == COPY_TO_DEVICE)
        return cl.write(d->queue, *buffer_of(to), true, offset_of(to), (size_t)bytes, from, NO_EVENTS);
    if (direction == COPY_TO_HOST)
        return cl.read(d->queue, *buffer_of(from), true, offset_of(from), (size_t)bytes, to, NO_EVENTS);
    return cl.copy(d->queue, *buffer_of(from), *buffer_of(to), offset_of(from), offset_of(to), (size_t)bytes,
                   NO_EVENTS);
}

static int launch(const device *d, void *stream, void *kernel, const kernel_call *call)
{
    (void)stream;
    unsigned place = 0;
    int code = 0;
    for (int k = 0; !code && k < call->array_count; k++) {
        const int64_t offset = (int64_t)offset_of(call->arrays[k]);
        code = cl.set_argument(kernel, place++, sizeof(void *), (const void *)buffer_of(call->arrays[k]));
        code = code ? code : cl.set_argument(kernel, place++, sizeof offset, &offset);
    }
    for (int k = 0; !code && k < call->number_count; k++)
        code = cl.set_argument(kernel, place++, sizeof call->numbers[k], &call->numbers[k]);

    const size_t group = (size_t)call->threads, items = group * (size_t)call->blocks;
    return code ? code : cl.launch(d->queue, kernel, 1, NULL, &items, &group, NO_EVENTS);
}

static int finish(const device *d, void *stream)
{
    (void)stream;
    return cl.finish(d->queue);
}

const driver opencl_driver = {.name = "OpenCL",
                              .open = open_device,
                              .error_name = error_name,
                              .lacks_memory = lacks_memory,
                              .compile = compile,
                              .load = load,
                              .unload = unload,
                              .find_kernel = find_kernel,
                              .release_kernel = release_kernel,
                              .allocate = allocate,
                              .release = release,
                              .copy = copy,
                              .launch = launch,
                              .finish = finish,
                              .most_pending = 256};
