// engine SCRIPT [ARG...]: runs the agent's bundle with QuickJS, and lends it system calls. src/agent/system/engine.ts
// has the types. A string that crosses this boundary holds one byte in each character, so no name is ever re-encoded.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <quickjs/quickjs.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// A running job keeps its bundle and gets the engine of a later image. So calls may be added, and any other change
// needs a new version.
#define VERSION 1

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define FUNCTION(name) static JSValue name(JSContext *js, JSValueConst self, int argc, JSValueConst *argv)
#define NAMED(name) {#name, name}
#define CALL(name) {#name, SYS_##name}

struct number {
  const char *name;
  int value;
};

// Those that every architecture has.
static const struct number calls[] = {
    CALL(accept4),    CALL(bind),       CALL(chdir),     CALL(clock_gettime), CALL(close),     CALL(connect),
    CALL(dup3),       CALL(exit_group), CALL(fchmodat),  CALL(fchownat),      CALL(fcntl),     CALL(getcwd),
    CALL(getdents64), CALL(getpid),     CALL(getuid),    CALL(kill),          CALL(linkat),    CALL(listen),
    CALL(mkdirat),    CALL(mknodat),    CALL(openat),    CALL(pipe2),         CALL(ppoll),     CALL(prctl),
    CALL(read),       CALL(readlinkat), CALL(renameat),  CALL(setsid),        CALL(socket),    CALL(symlinkat),
    CALL(unlinkat),   CALL(utimensat),  CALL(faccessat), CALL(wait4),         CALL(write),     CALL(ioctl),
    CALL(fadvise64),  CALL(flock),      CALL(fsync),     CALL(ftruncate),     CALL(lseek),     CALL(statfs),
};

// Those that differ between architectures.
static const struct number flags[] = {NAMED(O_DIRECTORY)};

static JSValue result(JSContext *js, long value) { return JS_NewInt64(js, value < 0 ? -errno : value); }

static JSValue to_string(JSContext *js, const void *start, size_t size) {
  char *utf8 = malloc(2 * size + 1), *end = utf8;
  if (!utf8) return JS_ThrowOutOfMemory(js);
  for (const unsigned char *byte = start; size--; byte++) {
    if (*byte >= 0x80) *end++ = 0xc0 | *byte >> 6;
    *end++ = *byte >= 0x80 ? *byte & 0xbf : *byte;
  }
  JSValue string = JS_NewStringLen(js, utf8, end - utf8);
  free(utf8);
  return string;
}

// The caller frees the bytes, which end in a zero.
static char *from_string(JSContext *js, JSValueConst string, size_t *size) {
  size_t length;
  const char *utf8 = JS_ToCStringLen(js, &length, string);
  char *bytes = utf8 ? malloc(length + 1) : NULL, *end = bytes;
  if (!bytes) abort();
  for (size_t i = 0; i < length; i++) {
    *end = utf8[i];
    if (*end & 0x80) *end = *end << 6 | (utf8[++i] & 0x3f);
    end++;
  }
  *end = 0;
  if (size) *size = end - bytes;
  JS_FreeCString(js, utf8);
  return bytes;
}

static uint8_t *view_of(JSContext *js, JSValueConst array, size_t *size) {
  size_t offset = 0, whole;
  JSValue buffer = JS_GetTypedArrayBuffer(js, array, &offset, size, NULL);
  uint8_t *start = JS_IsException(buffer) ? NULL : JS_GetArrayBuffer(js, &whole, buffer);
  JS_FreeValue(js, buffer);
  return start ? start + offset : NULL;
}

static JSValue to_list(JSContext *js, char **strings) {
  JSValue list = JS_NewArray(js);
  for (uint32_t i = 0; strings[i]; i++) JS_SetPropertyUint32(js, list, i, to_string(js, strings[i], strlen(strings[i])));
  return list;
}

// Only for a process that is about to be replaced, so nothing is freed.
static char **from_list(JSContext *js, JSValueConst list) {
  uint32_t count = 0;
  JS_ToUint32(js, &count, JS_GetPropertyStr(js, list, "length"));
  char **strings = calloc(count + 1, sizeof *strings);
  if (!strings) abort();
  for (uint32_t i = 0; i < count; i++) strings[i] = from_string(js, JS_GetPropertyUint32(js, list, i), NULL);
  return strings;
}

static JSValue to_table(JSContext *js, const struct number *numbers, size_t count) {
  JSValue table = JS_NewObject(js);
  while (count--) JS_SetPropertyStr(js, table, numbers[count].name, JS_NewInt32(js, numbers[count].value));
  return table;
}

// An argument is a number, a string or a typed array.
FUNCTION(js_syscall) {
  int64_t words[7] = {0};
  char *strings[7] = {0};
  size_t size;
  for (int i = 0; i < argc && i < 7; i++) {
    if (JS_IsString(argv[i])) words[i] = (intptr_t)(strings[i] = from_string(js, argv[i], NULL));
    else if (JS_IsObject(argv[i])) words[i] = (intptr_t)view_of(js, argv[i], &size);
    else JS_ToInt64(js, &words[i], argv[i]);
  }
  JSValue value = result(js, syscall(words[0], words[1], words[2], words[3], words[4], words[5], words[6]));
  for (int i = 0; i < 7; i++) free(strings[i]);
  return value;
}

FUNCTION(js_stat) {
  struct stat file;
  char *path = from_string(js, argv[0], NULL);
  JSValue value = result(js, fstatat(AT_FDCWD, path, &file, JS_ToBool(js, argv[1]) ? 0 : AT_SYMLINK_NOFOLLOW));
  free(path);
  if (JS_VALUE_GET_INT(value) < 0) return value;
  // An inode's number may not fit a double.
  char id[48];
  value = JS_NewObject(js);
  JS_SetPropertyStr(js, value, "id", to_string(js, id, sprintf(id, "%ju:%ju", (uintmax_t)file.st_dev, (uintmax_t)file.st_ino)));
#define FIELD(name, field) JS_SetPropertyStr(js, value, name, JS_NewInt64(js, file.field))
  FIELD("mode", st_mode), FIELD("links", st_nlink), FIELD("uid", st_uid), FIELD("gid", st_gid), FIELD("size", st_size);
  FIELD("device", st_rdev), FIELD("seconds", st_mtim.tv_sec), FIELD("nanoseconds", st_mtim.tv_nsec);
  return value;
}

FUNCTION(js_fork) { return result(js, fork()); }

// The program starts with no signal ignored or blocked, whatever this process has inherited.
FUNCTION(js_exec) {
  char **words = from_list(js, argv[0]);
  environ = from_list(js, argv[1]);
  for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  return result(js, execvp(words[0], words));
}

// A signal that is blocked also reaches process 1, which has no handlers.
FUNCTION(js_catch_signals) {
  sigset_t caught;
  sigemptyset(&caught);
  for (int i = 0, number; i < argc && !JS_ToInt32(js, &number, argv[i]); i++) sigaddset(&caught, number);
  sigprocmask(SIG_BLOCK, &caught, NULL);
  // While SIGCHLD is ignored, the kernel keeps no child's status.
  signal(SIGCHLD, SIG_DFL);
  return result(js, signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK));
}

FUNCTION(js_decode) {
  size_t size;
  uint8_t *bytes = view_of(js, argv[0], &size);
  return bytes ? to_string(js, bytes, size) : JS_EXCEPTION;
}

static void release(JSRuntime *runtime, void *opaque, void *bytes) { free(bytes); }

FUNCTION(js_encode) {
  size_t size;
  char *bytes = from_string(js, argv[0], &size);
  return JS_NewArrayBuffer(js, (uint8_t *)bytes, size, release, NULL, 0);
}

FUNCTION(js_strerror) { return JS_NewString(js, strerror(JS_VALUE_GET_INT(argv[0]))); }

FUNCTION(js_run_jobs) {
  for (int ran; (ran = JS_ExecutePendingJob(JS_GetRuntime(js), &js));)
    if (ran < 0) return JS_EXCEPTION;
  return JS_UNDEFINED;
}

static JSValue run_script(JSContext *js, const char *path) {
  struct stat file;
  int fd = open(path, O_RDONLY);
  char *source = fd < 0 || fstat(fd, &file) ? NULL : calloc(file.st_size + 1, 1);
  if (!source || read(fd, source, file.st_size) != file.st_size)
    return JS_ThrowInternalError(js, "%s: %s", path, strerror(errno));
  close(fd);
  JSValue script = JS_Eval(js, source, file.st_size, path, JS_EVAL_FLAG_STRICT | JS_EVAL_FLAG_COMPILE_ONLY);
  free(source);
  // An idle pod keeps this process for days. The code is read anew, so that it does not lie among the parser's holes.
  size_t size;
  uint8_t *code = JS_IsException(script) ? NULL : JS_WriteObject(js, &size, script, JS_WRITE_OBJ_BYTECODE);
  if (!code) return JS_EXCEPTION;
  JS_FreeValue(js, script);
  script = JS_ReadObject(js, code, size, JS_READ_OBJ_BYTECODE);
  js_free(js, code);
  malloc_trim(0);
  return JS_IsException(script) ? script : JS_EvalFunction(js, script);
}

FUNCTION(js_run_script) { return run_script(js, from_string(js, argv[0], NULL)); }

static const JSCFunctionListEntry functions[] = {
    JS_CFUNC_DEF("syscall", 1, js_syscall),   JS_CFUNC_DEF("stat", 2, js_stat),
    JS_CFUNC_DEF("fork", 0, js_fork),         JS_CFUNC_DEF("exec", 2, js_exec),
    JS_CFUNC_DEF("decode", 1, js_decode),     JS_CFUNC_DEF("encode", 1, js_encode),
    JS_CFUNC_DEF("strerror", 1, js_strerror), JS_CFUNC_DEF("runJobs", 0, js_run_jobs),
    JS_CFUNC_DEF("runScript", 1, js_run_script), JS_CFUNC_DEF("catchSignals", 0, js_catch_signals),
    JS_PROP_INT32_DEF("version", VERSION, 0),
};

int main(int argc, char **argv) {
  if (argc < 2) return fputs("usage: engine SCRIPT [ARG...]\n", stderr), 2;
  // A descriptor that the script opens must never be taken for its input or output.
  for (int fd = 0; fd < 3; fd++)
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDWR);
  JSRuntime *runtime = JS_NewRuntime();
  JS_SetStripInfo(runtime, JS_STRIP_DEBUG);
  // The language, less Proxy, WeakRef and String's normalize, which would only take memory.
  JSContext *js = JS_NewContextRaw(runtime);
  JS_AddIntrinsicBaseObjects(js), JS_AddIntrinsicDate(js), JS_AddIntrinsicEval(js), JS_AddIntrinsicRegExp(js);
  JS_AddIntrinsicJSON(js), JS_AddIntrinsicMapSet(js), JS_AddIntrinsicTypedArrays(js), JS_AddIntrinsicPromise(js);
  JSValue engine = JS_NewObject(js);
  JS_SetPropertyFunctionList(js, engine, functions, COUNT(functions));
  JS_SetPropertyStr(js, engine, "calls", to_table(js, calls, COUNT(calls)));
  JS_SetPropertyStr(js, engine, "flags", to_table(js, flags, COUNT(flags)));
  JS_SetPropertyStr(js, engine, "args", to_list(js, argv + 1));
  JS_SetPropertyStr(js, engine, "environment", to_list(js, environ));
  JS_SetPropertyStr(js, JS_GetGlobalObject(js), "engine", engine);

  // The script ends the process itself, so one that returns has not done its work.
  int has_thrown = JS_IsException(run_script(js, argv[1]));
  fprintf(stderr, "jobssh agent: %s\n", has_thrown ? JS_ToCString(js, JS_GetException(js)) : "the script has no status");
  return 70;
}
