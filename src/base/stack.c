#include "base/stack.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>
#include <unistd.h>

enum {
    NEEDED_BYTES = 4 << 20, /* half of a usual main thread's, and several times what the deepest programs take */
    MAPPED_BYTES = 8 << 20,
    GUARD_BYTES = 1 << 20 /* of those: the kernel leaves as much below a main thread's stack */
};

typedef struct {
    uintptr_t low, high;
} address_range;

typedef struct {
    void (*function)(void *context);
    void *context;
} pending_call;

static _Thread_local address_range in_use; /* zeroed until it is known */
static _Thread_local pending_call pending; /* makecontext passes no pointers */
static _Atomic(void *) spare;              /* kept from the last call, so that a short run pays for no mapping */

/* pthread_getattr_np would read all of /proc/self/maps for it, which takes half a millisecond in Python. Linux puts the
 * program's name at the top. */
static address_range main_stack(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    const uintptr_t top = getauxval(AT_EXECFN);
    return (address_range){top - (limit.rlim_cur < MAPPED_BYTES ? limit.rlim_cur : MAPPED_BYTES), top};
}

static address_range own_stack(void)
{
    if (gettid() == getpid())
        return main_stack();

    pthread_attr_t attributes;
    void *low = NULL;
    size_t bytes = 0;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &low, &bytes);
        pthread_attr_destroy(&attributes);
    }
    return (address_range){(uintptr_t)low, (uintptr_t)low + bytes};
}

/* A coroutine's stack lies outside its thread's, and its size is not known. */
static bool has_room(void)
{
    if (!in_use.high)
        in_use = own_stack();
    const uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here >= in_use.low + NEEDED_BYTES && here < in_use.high;
}

static char *take_stack(void)
{
    char *stack = atomic_exchange(&spare, NULL);
    if (stack)
        return stack;

    stack = mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return NULL;
    mprotect(stack, GUARD_BYTES, PROT_NONE);
    return stack;
}

static void keep_as_spare(void *stack)
{
    void *older = atomic_exchange(&spare, stack);
    if (older)
        munmap(older, MAPPED_BYTES);
}

__attribute__((destructor)) static void free_spare(void)
{
    keep_as_spare(NULL);
}

static void run_pending(void)
{
    pending.function(pending.context);
}

/* Not a new thread, which would have neither this one's OpenMP team and settings nor its floating-point mode. */
__attribute__((noinline)) static void run_pending_on(void *low, size_t bytes)
{
    ucontext_t caller, callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = low, .ss_size = bytes};
    callee.uc_link = &caller;
    makecontext(&callee, run_pending, 0);
    swapcontext(&caller, &callee);
}

bool stack_call(void (*function)(void *context), void *context)
{
    if (has_room()) {
        function(context);
        return true;
    }

    char *stack = take_stack();
    if (!stack)
        return false;
    const address_range callers = in_use;
    in_use = (address_range){(uintptr_t)stack + GUARD_BYTES, (uintptr_t)stack + MAPPED_BYTES};
    pending = (pending_call){function, context};
    run_pending_on(stack + GUARD_BYTES, MAPPED_BYTES - GUARD_BYTES);
    in_use = callers;
    keep_as_spare(stack);
    return true;
}
