/* Modules, functions and statements. */
#include "codegen/form/node.h"

void form_extend(form_list *list, form_list more)
{
    for (int k = 0; k < more.count; k++)
        if (more.items[k])
            *ARENA_PUSH(more.items[k]->owner->arena, list->items, list->count) = more.items[k];
}

form_record *form_add_record(form_module *m, const char *name, int field_count)
{
    form_record *record = ARENA_NEW(m->arena, form_record, 1);
    *record = (form_record){name, field_count, ARENA_NEW(m->arena, form_field, field_count)};
    return *ARENA_PUSH(m->arena, m->records, m->record_count) = record;
}

form_function *form_add_function(form_module *m, const char *name, form_inlining inlining, form_type result)
{
    form_function *f = ARENA_NEW(m->arena, form_function, 1);
    *f = (form_function){.arena = m->arena, .name = name, .inlining = inlining, .result = result};
    return *ARENA_PUSH(m->arena, m->functions, m->function_count) = f;
}

static form_value new_variable(form_function *f, const char *name, form_type type)
{
    struct form_node *variable = form_node(f, FORM_VARIABLE, type, (form_list){0});
    variable->variable = f->variable_count;
    *ARENA_PUSH(f->arena, f->variable_names, f->variable_count) = name;
    return variable;
}

form_value form_parameter(form_function *f, const char *name, form_type type)
{
    form_value parameter = new_variable(f, name, type);
    PUSH(&f->parameters, parameter);
    return parameter;
}

form_value form_call(form_function *f, const form_function *callee, form_list arguments)
{
    struct form_node *call = form_node(f, FORM_CALL, callee->result, arguments);
    call->callee = callee;
    assert(call->operand_count == callee->parameters.count);
    for (int k = 0; k < call->operand_count; k++)
        assert(form_accepts(callee->parameters.items[k]->type, call->operands[k]));
    return call;
}

form_value form_call_through(form_value address, const form_function *like, form_list arguments)
{
    assert(form_accepts(form_pointer(FORM_TYPE(FUNCTION)), address));
    form_value direct = form_call(address->owner, like, arguments);
    return NODE(FORM_CALL_THROUGH, like->result, address, direct);
}

static void add_statement(form_function *f, form_statement statement)
{
    assert(!statement.value || statement.value->owner == f);
    *ARENA_PUSH(f->arena, f->statements, f->statement_count) = statement;
}

static form_value declare(form_function *f, form_statement_kind kind, const char *name, form_value value)
{
    const bool states_type = value->op == FORM_CONVERT || value->op == FORM_AGGREGATE;
    form_type type = states_type ? value->type : form_copied_type(value->type);
    type.read_only |= kind == FORM_LET && type.length && type.pointers == 1;

    form_value variable = new_variable(f, name, type);
    add_statement(f, (form_statement){kind, variable, value, NULL});
    return variable;
}

form_value form_let(form_function *f, const char *name, form_value value)
{
    return value->op == FORM_INTEGER ? value : declare(f, FORM_LET, name, value);
}

form_value form_variable(form_function *f, const char *name, form_value first)
{
    return declare(f, FORM_DECLARE, name, first);
}

form_value form_uninitialized(form_function *f, const char *name, form_type type)
{
    form_value variable = new_variable(f, name, type);
    add_statement(f, (form_statement){.kind = FORM_DECLARE, .variable = variable});
    return variable;
}

form_value form_assignment(form_op op, form_value target, form_operand value)
{
    form_value given = form_operand_beside(value, target);
    assert(target->op == FORM_VARIABLE || target->op == FORM_ITEM || target->op == FORM_FIELD);
    assert(op == FORM_INCREASE && target->type.pointers ? is_integer(given) : form_accepts(target->type, given));
    return NODE(op, FORM_TYPE(VOID), target, given);
}

void form_do(form_value effect)
{
    add_statement(effect->owner, (form_statement){.kind = FORM_DO, .value = effect});
}

void form_return(form_function *f, form_value result)
{
    assert(result ? form_accepts(f->result, result) : form_type_is(f->result, FORM_VOID));
    add_statement(f, (form_statement){.kind = FORM_RETURN, .value = result});
}

void form_return_if(form_value condition, form_value result)
{
    form_if(condition);
    form_return(condition->owner, result);
    form_end(condition->owner);
}

void form_continue(form_function *f)
{
    add_statement(f, (form_statement){.kind = FORM_CONTINUE});
}

void form_continue_if(form_value condition)
{
    form_if(condition);
    form_continue(condition->owner);
    form_end(condition->owner);
}

void form_if(form_value condition)
{
    assert(is_a(condition, FORM_TRUTH));
    add_statement(condition->owner, (form_statement){.kind = FORM_IF, .value = condition});
}

void form_else(form_function *f, form_value condition)
{
    assert(!condition || is_a(condition, FORM_TRUTH));
    add_statement(f, (form_statement){.kind = FORM_ELSE, .value = condition});
}

form_loop *form_while(form_loop_kind kind, form_value condition)
{
    assert(is_a(condition, FORM_TRUTH));
    form_loop *loop = ARENA_NEW(condition->owner->arena, form_loop, 1);
    *loop = (form_loop){.kind = kind, .condition = condition};
    add_statement(condition->owner, (form_statement){.kind = FORM_LOOP, .loop = loop});
    return loop;
}

form_value form_for(form_function *f, form_loop_kind kind, const char *name, form_operand first, form_operand end,
                    int64_t step)
{
    form_value counter = new_variable(f, name, FORM_TYPE(INDEX));
    form_loop *loop = form_while(kind, form_binary(step > 0 ? FORM_LESS : FORM_GREATER, OPERAND(counter), end));
    ADVANCE(loop, counter, step);

    form_statement *opening = &f->statements[f->statement_count - 1];
    opening->variable = counter;
    opening->value = form_operand_beside(first, counter);
    assert(is_integer(opening->value));
    return counter;
}

form_loop *form_last_loop(const form_function *f)
{
    form_loop *loop = f->statements[f->statement_count - 1].loop;
    assert(loop);
    return loop;
}

void form_end(form_function *f)
{
    add_statement(f, (form_statement){.kind = FORM_END});
}

void form_end_all(form_function *f, int count)
{
    while (count-- > 0)
        form_end(f);
}
