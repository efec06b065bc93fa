/* The C that does what snapshots.h does. Buffer b's address is the variable `at<b>`, and step s counts its passes in
 * `pass<s>`. The functions add nothing for a block without a store. */
#ifndef EXEC_EMIT_EMIT_SNAPSHOTS_H
#define EXEC_EMIT_EMIT_SNAPSHOTS_H

#include "base/text.h"
#include "exec/plan/program_plan.h"

/* The start of a call that copies bytes, up to its three arguments. The two addresses may be equal. */
static inline const char *emit_copy_call(bool is_on_device)
{
    return is_on_device ? "hbl_queue_copy(queue, " : "memmove(";
}

/* On a device, the stack of store k is `stack<k>`, on the host. */
void emit_snapshots_enter(text *out, const program_plan *plan, int s, bool is_on_device);
/* These two are expressions, for any block: whether there is another pass, and the value of its index. */
const char *emit_snapshots_goes_on(arena *a, const program_plan *plan, int s);
const char *emit_snapshots_index(arena *a, const program_plan *plan, int s);
void emit_snapshots_start_pass(text *out, const program_plan *plan, int s, bool is_on_device);
/* The condition of snapshots_end_tile. */
const char *emit_snapshots_end_tile(arena *a, const program_plan *plan, int s);
void emit_snapshots_leave(text *out, const program_plan *plan, int s, bool is_on_device);

#endif
