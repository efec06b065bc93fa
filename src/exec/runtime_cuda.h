/* How the host drives the kernels, through CUDA's runtime. `emit` copies this text into its files. */
#include <cuda_runtime.h>

#define HBL_NAMED(kernel) ((const void *)(kernel))

/* After the first failure, commands do nothing. */
struct hbl_queue {
    cudaStream_t stream;
    int status;
    union hbl_seen seen;
};

static inline void hbl_queue_note(struct hbl_queue *queue, cudaError_t code)
{
    if (code != cudaSuccess && !queue->status)
        queue->status = code == cudaErrorMemoryAllocation ? HBL_NO_MEMORY : HBL_DEVICE_FAILED;
}

static inline char *hbl_queue_allocate(struct hbl_queue *queue, size_t bytes)
{
    void *block = NULL;
    hbl_queue_note(queue, cudaMallocAsync(&block, bytes, queue->stream));
    return (char *)block;
}

static inline void hbl_queue_release(struct hbl_queue *queue, char *block)
{
    hbl_queue_note(queue, cudaFreeAsync(block, queue->stream));
}

static inline void hbl_queue_copy(struct hbl_queue *queue, void *to, const void *from, size_t bytes)
{
    if (!queue->status && to != from && bytes)
        hbl_queue_note(queue, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, queue->stream));
}

static inline const void *hbl_queue_read(struct hbl_queue *queue, const void *from, size_t bytes)
{
    memset(&queue->seen, 0, bytes);
    if (!queue->status)
        hbl_queue_note(queue, cudaMemcpyAsync(&queue->seen, from, bytes, cudaMemcpyDeviceToHost, queue->stream));
    if (!queue->status)
        hbl_queue_note(queue, cudaStreamSynchronize(queue->stream));
    return &queue->seen;
}

static inline void hbl_queue_launch(struct hbl_queue *queue, const void *kernel, unsigned blocks, unsigned threads,
                                    int shared_bytes, int array_count, void **arrays, int number_count,
                                    int64_t *numbers)
{
    void *parameters[512];
    for (int k = 0; k < array_count; k++)
        parameters[k] = &arrays[k];
    for (int k = 0; k < number_count; k++)
        parameters[array_count + k] = &numbers[k];
    if (!queue->status && shared_bytes > 48 << 10)
        hbl_queue_note(queue, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared_bytes));
    if (!queue->status)
        hbl_queue_note(queue,
                       cudaLaunchKernel(kernel, dim3(blocks), dim3(threads), parameters, shared_bytes, queue->stream));
}
