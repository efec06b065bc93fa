/* How the host drives the kernels, through OpenCL 1.2. `emit` copies this text into its files, after `hbl_source`.
 * An address has the place of its buffer in the high bits, and below them the bytes from that buffer's start. */
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#include <pthread.h>

#define HBL_NAMED(kernel) #kernel

enum { HBL_OFFSET_BITS = 44, HBL_MOST_PENDING = 256 };

/* After the first failure, commands do nothing. */
struct hbl_queue {
    cl_command_queue commands;
    cl_mem *buffers; /* NULL, the temporaries, and then the caller's */
    cl_context context;
    cl_program program;
    int status, pending;
    union hbl_seen seen;
};

static inline void *hbl_queue_address(const struct hbl_queue *queue, uintptr_t place)
{
    return queue->buffers[place] ? (void *)(place << HBL_OFFSET_BITS) : NULL;
}

static inline cl_mem hbl_queue_buffer(const struct hbl_queue *queue, const void *address)
{
    return queue->buffers[(uintptr_t)address >> HBL_OFFSET_BITS];
}

static inline size_t hbl_queue_offset(const void *address)
{
    return (uintptr_t)address & (((uintptr_t)1 << HBL_OFFSET_BITS) - 1);
}

/* Says whether all is still well. */
static inline int hbl_queue_note(struct hbl_queue *queue, cl_int code)
{
    const int lacks_memory =
        code == CL_MEM_OBJECT_ALLOCATION_FAILURE || code == CL_OUT_OF_HOST_MEMORY || code == CL_INVALID_BUFFER_SIZE;
    if (code != CL_SUCCESS && !queue->status)
        queue->status = lacks_memory ? HBL_NO_MEMORY : HBL_DEVICE_FAILED;
    return !queue->status;
}

static inline cl_program hbl_queue_build(struct hbl_queue *queue, cl_device_id device)
{
    cl_int code;
    cl_device_fp_config floats = 0;
    cl_program program =
        clCreateProgramWithSource(queue->context, sizeof hbl_source / sizeof *hbl_source, hbl_source, NULL, &code);
    if (!hbl_queue_note(queue, code))
        return NULL;
    clGetDeviceInfo(device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
    const char *options = floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                              ? "-w -cl-std=CL1.2 -cl-fp32-correctly-rounded-divide-sqrt"
                              : "-w -cl-std=CL1.2";
    if (hbl_queue_note(queue, clBuildProgram(program, 1, &device, options, NULL, NULL)))
        return program;
    clReleaseProgram(program);
    return NULL;
}

/* The kernels are built once for each context and device, and then keep that context alive. */
static inline int hbl_queue_open(struct hbl_queue *queue)
{
    static struct hbl_built {
        cl_context context;
        cl_device_id device;
        cl_program program;
        struct hbl_built *next;
    } * all;
    static pthread_mutex_t building = PTHREAD_MUTEX_INITIALIZER;
    cl_device_id device;
    cl_command_queue_properties properties = 0;
    hbl_queue_note(queue,
                   clGetCommandQueueInfo(queue->commands, CL_QUEUE_CONTEXT, sizeof(cl_context), &queue->context, NULL));
    hbl_queue_note(queue, clGetCommandQueueInfo(queue->commands, CL_QUEUE_DEVICE, sizeof device, &device, NULL));
    hbl_queue_note(queue,
                   clGetCommandQueueInfo(queue->commands, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL));
    if (!hbl_queue_note(queue, properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE ? CL_INVALID_COMMAND_QUEUE : 0))
        return 0;

    pthread_mutex_lock(&building);
    struct hbl_built *own = all;
    while (own && (own->context != queue->context || own->device != device))
        own = own->next;
    if (!own && (own = (struct hbl_built *)calloc(1, sizeof *own))) {
        own->context = queue->context;
        own->device = device;
        own->next = all;
        all = own;
    }
    if (hbl_queue_note(queue, own ? CL_SUCCESS : CL_OUT_OF_HOST_MEMORY))
        queue->program = own->program = own->program ? own->program : hbl_queue_build(queue, device);
    pthread_mutex_unlock(&building);
    return !queue->status;
}

static inline char *hbl_queue_allocate(struct hbl_queue *queue, size_t bytes)
{
    cl_int code;
    queue->buffers[1] = clCreateBuffer(queue->context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    hbl_queue_note(queue, code);
    return (char *)hbl_queue_address(queue, 1);
}

/* The buffer lasts until the commands that use it are done. */
static inline void hbl_queue_release(struct hbl_queue *queue, char *block)
{
    clReleaseMemObject(hbl_queue_buffer(queue, block));
}

static inline void hbl_queue_copy(struct hbl_queue *queue, void *to, const void *from, size_t bytes)
{
    if (!queue->status && to != from && bytes)
        hbl_queue_note(queue,
                       clEnqueueCopyBuffer(queue->commands, hbl_queue_buffer(queue, from), hbl_queue_buffer(queue, to),
                                           hbl_queue_offset(from), hbl_queue_offset(to), bytes, 0, NULL, NULL));
}

static inline const void *hbl_queue_read(struct hbl_queue *queue, const void *from, size_t bytes)
{
    memset(&queue->seen, 0, bytes);
    if (!queue->status)
        hbl_queue_note(queue, clEnqueueReadBuffer(queue->commands, hbl_queue_buffer(queue, from), CL_TRUE,
                                                  hbl_queue_offset(from), bytes, &queue->seen, 0, NULL, NULL));
    return &queue->seen;
}

static inline void hbl_queue_launch(struct hbl_queue *queue, const char *name, unsigned blocks, unsigned threads,
                                    int shared_bytes, int array_count, void **arrays, int number_count,
                                    int64_t *numbers)
{
    (void)shared_bytes; /* the kernel declares them */
    cl_int code = CL_SUCCESS;
    cl_kernel kernel = queue->status ? NULL : clCreateKernel(queue->program, name, &code);
    if (!hbl_queue_note(queue, code))
        return;
    cl_uint place = 0;
    for (int k = 0; k < array_count; k++) {
        cl_mem buffer = hbl_queue_buffer(queue, arrays[k]);
        const int64_t offset = (int64_t)hbl_queue_offset(arrays[k]);
        hbl_queue_note(queue, clSetKernelArg(kernel, place++, sizeof buffer, &buffer));
        hbl_queue_note(queue, clSetKernelArg(kernel, place++, sizeof offset, &offset));
    }
    for (int k = 0; k < number_count; k++)
        hbl_queue_note(queue, clSetKernelArg(kernel, place++, sizeof numbers[k], &numbers[k]));

    const size_t group = threads, items = group * blocks;
    if (!queue->status)
        hbl_queue_note(queue, clEnqueueNDRangeKernel(queue->commands, kernel, 1, NULL, &items, &group, 0, NULL, NULL));
    clReleaseKernel(kernel);
    if (++queue->pending % HBL_MOST_PENDING == 0) /* a long loop would fill the host's memory with commands */
        hbl_queue_note(queue, clFinish(queue->commands));
}
