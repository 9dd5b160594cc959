/* Stands in for git.exe under Wine, and has Linux's git do the work.
 *
 * A Windows program can start one of Linux, but can neither give it pipes nor wait for it. So each call gets a folder.
 * This program writes the request there, starts git_on_linux.py, and waits until a file with the exit code appears.
 * The compiler's command line defines PYTHON_ON_LINUX and FOLDER_ON_LINUX.
 */
#include <direct.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

enum {
    FATAL = 128,      /* git's own exit code for an error */
    PAUSE_MS = 2,     /* between two looks for the answer; a quick call takes about ten of these */
    PATIENCE_MS = 120000,
    PATH_BYTES = 4096,
};

static char call_name[64];

static FILE *open_in_call(const char *name, const char *mode) {
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "C:/git/calls/%s/%s", call_name, name);
    return fopen(path, mode);
}

/* Writes a text as UTF-16, with its final zero. */
static void write_text(FILE *file, const wchar_t *text) {
    fwrite(text, sizeof *text, wcslen(text) + 1, file);
}

static void copy_stream(FILE *source, FILE *target) {
    char chunk[BUFSIZ];
    size_t length;
    while ((length = fread(chunk, 1, sizeof chunk, source)) > 0)
        fwrite(chunk, 1, length, target);
    fflush(target);
}

/* Any other call may have inherited an input that never ends. */
static int makes_git_read_its_input(const wchar_t *argument) {
    return wcsstr(argument, L"--stdin") == argument || wcsstr(argument, L"--batch") == argument
        || wcscmp(argument, L"--index-info") == 0;
}

static void write_request(int count, wchar_t **arguments) {
    FILE *command = open_in_call("command", "wb");
    FILE *environment = open_in_call("environment", "wb");
    FILE *input = open_in_call("input", "wb");
    write_text(command, _wgetcwd(NULL, 0));
    for (int index = 1; index < count; index++) {
        write_text(command, arguments[index]);
        if (makes_git_read_its_input(arguments[index]))
            copy_stream(stdin, input);
    }
    for (wchar_t *entry = GetEnvironmentStringsW(); *entry; entry += wcslen(entry) + 1)
        write_text(environment, entry);
    fclose(command);
    fclose(environment);
    fclose(input);
}

static int start_linux_half(void) {
    char line[PATH_BYTES];
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION process;
    snprintf(line, sizeof line, "\"Z:%s\" -I -S \"%s/git_on_linux.py\" %s", PYTHON_ON_LINUX, FOLDER_ON_LINUX, call_name);
    return CreateProcessA("Z:" PYTHON_ON_LINUX, line, NULL, NULL, FALSE, DETACHED_PROCESS, NULL, "C:\\", &startup, &process);
}

static int pass_on_answer(void) {
    for (int waited_ms = 0; waited_ms < PATIENCE_MS; waited_ms += PAUSE_MS) {
        FILE *exit_code = open_in_call("exit-code", "rb");
        if (exit_code) {
            copy_stream(open_in_call("output", "rb"), stdout);
            copy_stream(open_in_call("errors", "rb"), stderr);
            return fgetc(exit_code);
        }
        Sleep(PAUSE_MS);
    }
    return FATAL;
}

int wmain(int count, wchar_t **arguments) {
    char folder[PATH_BYTES];
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
    _setmode(_fileno(stderr), _O_BINARY);
    snprintf(call_name, sizeof call_name, "%lu-%lu", GetCurrentProcessId(), GetTickCount());
    snprintf(folder, sizeof folder, "C:/git/calls/%s", call_name);
    CreateDirectoryA(folder, NULL);
    write_request(count, arguments);
    return start_linux_half() ? pass_on_answer() : FATAL;
}
