/* Calls as C: the routines that they share, and a description of each. */
#ifndef EXEC_EMIT_EMIT_CALL_H
#define EXEC_EMIT_EMIT_CALL_H

#include "exec/plan/program_plan.h"

/* Adds what the plan's calls need. Step s is described by `<prefix>_step<s>`. Returns whether they need LAPACKE. */
bool emit_call_descriptions(text *out, const program_plan *plan, const char *prefix);
/* Adds the text that judges the rounds of fixpoints, if the plan has one; and says whether it has. */
bool emit_fixpoint_runtime(text *out, const program_plan *plan);
/* Adds what repackings and the tests of symmetric inputs need. Returns the statements that make those tests. */
const char *emit_symmetry_runtime(text *out, const program_plan *plan, bool tests_inputs);
/* Adds the checkpoint schedule, if the plan reverses a block. */
void emit_revolve_runtime(text *out, const program_plan *plan);
/* What the families of emit_family.h need. */
void emit_generic_runtime(text *out);

#endif
