/* The hbltile command: picks the verb, and answers for the standard streams. */
#include "command.h"
#include "help.h"
#include "manual.h"
#include "memory.h"
#include "ranks.h"
#include "view/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void carry_on(int signal_number)
{
    (void)signal_number;
}

static void prepare_streams(void)
{
    /* The next file opened would take a closed stream's number, and get its text. Opened the wrong way round, the
     * stand-in fails as the closed stream would. */
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    /* A write fails instead of killing us with a half-written file left behind. The compiler would inherit SIG_IGN. */
    const struct sigaction action = {.sa_handler = carry_on, .sa_flags = SA_RESTART};
    sigaction(SIGPIPE, &action, NULL);
    sigaction(SIGXFSZ, &action, NULL);
    setvbuf(stderr, NULL, _IOLBF, BUFSIZ);
    setlocale(LC_CTYPE, "C.UTF-8");
}

/* The signal then ends the process, so that a shell sees the cause. */
static void give_up(int signal_number)
{
    static const char message[] = "hbltile: error: interrupted while writing; the files are as they were\n";
    const ssize_t written = hbltile_abandon() ? write(STDERR_FILENO, message, sizeof message - 1) : 0;
    (void)written;
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, signal_number);
    signal(signal_number, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &own, NULL);
    raise(signal_number);
    _exit(128 + signal_number); /* a container's first process gets no signal that it does not handle */
}

/* A signal that is ignored, as under nohup, stays so. */
static void prepare_interrupts(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU};
    struct sigaction action = {.sa_handler = give_up}, before;
    sigfillset(&action.sa_mask);
    for (size_t k = 0; k < sizeof endings / sizeof *endings; k++)
        if (sigaction(endings[k], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(endings[k], &action, NULL);
}

/* A reader that left early, such as `head`, needs no message. */
static int finish_stdout(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    return errno == EPIPE ? EXIT_FAILURE
                          : terminal_error(EXIT_FAILURE, "cannot write to standard output: %s", strerror(errno));
}

/* Files are read and saved by calls that take no options. */
static void follow_thread_count(const command *c)
{
    const flag *threads = verb_flag(c->verb, "--threads");
    const char *count = threads ? command_value(c, threads) : NULL;
    if (count)
        hbltile_set_max_threads((int)strtol(count, NULL, 10));
}

static int run_verb_on(const verb *v, int count, char *const *arguments)
{
    command c = {.verb = v};
    int status = ranks_start(v, count, arguments);
    if (status)
        return status;
    status = command_read_arguments(&c, count, arguments);
    follow_thread_count(&c);
    if (c.wants_help)
        help_verb(v);
    else if (status == 0)
        status = v->run(&c);
    command_release(&c);
    return ranks_stop(status);
}

static int refuse_verb(const char *word)
{
    return terminal_error(EXIT_USAGE, "'%s' is not a verb, which comes first\n'hbltile --help' lists the verbs.", word);
}

static int dispatch(int count, char *const *arguments)
{
    if (count < 1) {
        help_overview(stderr);
        return EXIT_USAGE;
    }
    const char *first = arguments[0];
    if (strcmp(first, "--version") == 0) {
        printf("hbltile %s\n", hbltile_version());
        return 0;
    }
    if (strcmp(first, "--man-page") == 0) {
        manual_print_page();
        return 0;
    }
    if (strcmp(first, "--bash-completion") == 0) {
        manual_print_completion();
        return 0;
    }
    if (strcmp(first, "--help") != 0 && strcmp(first, "-h") != 0 && strcmp(first, "help") != 0)
        return verb_named(first) ? run_verb_on(verb_named(first), count - 1, arguments + 1) : refuse_verb(first);
    if (count == 1)
        help_overview(stdout);
    else if (verb_named(arguments[1]))
        help_verb(verb_named(arguments[1]));
    else
        return refuse_verb(arguments[1]);
    return 0;
}

int main(int argc, char **argv)
{
    prepare_streams();
    prepare_interrupts();
    memory_guard_json();
    return finish_stdout(dispatch(argc - 1, argv + 1));
}
