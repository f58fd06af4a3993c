// The part of OpenCL 1.2 that Plans need, found at run time: Android has no library to link against.
//
// Everything in these headers is static, so that several bundles can share a program.

#ifndef AT_OPENCL_H
#define AT_OPENCL_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef int32_t cl_int;
typedef uint32_t cl_uint;
typedef uint64_t cl_ulong;
typedef struct _cl_platform_id* cl_platform_id;
typedef struct _cl_device_id* cl_device_id;
typedef struct _cl_context* cl_context;
typedef struct _cl_command_queue* cl_command_queue;
typedef struct _cl_mem* cl_mem;
typedef struct _cl_program* cl_program;
typedef struct _cl_kernel* cl_kernel;
typedef struct _cl_event* cl_event;

typedef struct {
  cl_uint order, type;
} cl_image_format;

typedef struct {
  cl_uint type;
  size_t width, height, depth, array_size, row_pitch, slice_pitch;
  cl_uint mip_levels, samples;
  cl_mem buffer;
} cl_image_desc;

enum {
  CL_COMPLETE = 0,
  CL_MEM_OBJECT_ALLOCATION_FAILURE = -4,
  CL_OUT_OF_HOST_MEMORY = -6,
  CL_DEVICE_TYPE_CPU = 1 << 1,
  CL_DEVICE_TYPE_GPU = 1 << 2,
  CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE = 1 << 0,
  CL_QUEUE_PROFILING_ENABLE = 1 << 1,
  CL_MEM_READ_WRITE = 1 << 0,
  CL_MEM_READ_ONLY = 1 << 2,
  CL_PLATFORM_VERSION = 0x0901,
  CL_DEVICE_TYPE = 0x1000,
  CL_DEVICE_MEM_BASE_ADDR_ALIGN = 0x1019,
  CL_DEVICE_NAME = 0x102B,
  CL_DEVICE_VENDOR = 0x102C,
  CL_DRIVER_VERSION = 0x102D,
  CL_DEVICE_VERSION = 0x102F,
  CL_DEVICE_EXTENSIONS = 0x1030,
  CL_DEVICE_PLATFORM = 0x1031,
  CL_DEVICE_OPENCL_C_VERSION = 0x103D,
  CL_QUEUE_CONTEXT = 0x1090,
  CL_QUEUE_DEVICE = 0x1091,
  CL_QUEUE_PROPERTIES = 0x1093,
  CL_R = 0x10B0,
  CL_RG = 0x10B2,
  CL_RGBA = 0x10B5,
  CL_HALF_FLOAT = 0x10DD,
  CL_FLOAT = 0x10DE,
  CL_MEM_OBJECT_IMAGE2D = 0x10F1,
  CL_MEM_OBJECT_IMAGE1D_BUFFER = 0x10F6,
  CL_MEM_SIZE = 0x1102,
  CL_MEM_ASSOCIATED_MEMOBJECT = 0x1107,
  CL_MEM_OFFSET = 0x1108,
  CL_PROGRAM_DEVICES = 0x1163,
  CL_PROGRAM_BINARY_SIZES = 0x1165,
  CL_PROGRAM_BINARIES = 0x1166,
  CL_PROGRAM_BUILD_LOG = 0x1183,
  CL_KERNEL_WORK_GROUP_SIZE = 0x11B0,
  CL_EVENT_COMMAND_EXECUTION_STATUS = 0x11D3,
  CL_BUFFER_CREATE_TYPE_REGION = 0x1220,
  CL_PROFILING_COMMAND_START = 0x1282,
  CL_PROFILING_COMMAND_END = 0x1283
};

// The last parameters of every query, and of every command.
#define AT_ANSWER cl_uint, size_t, void*, size_t*
#define AT_EVENTS cl_uint, const cl_event*, cl_event*

// clang-format off
#define AT_FUNCTIONS(F)                                                                                      \
  F(cl_int, GetPlatformIDs, (cl_uint, cl_platform_id*, cl_uint*))                                            \
  F(cl_int, GetDeviceIDs, (cl_platform_id, cl_ulong, cl_uint, cl_device_id*, cl_uint*))                      \
  F(cl_int, GetPlatformInfo, (cl_platform_id, AT_ANSWER))                                                    \
  F(cl_int, GetDeviceInfo, (cl_device_id, AT_ANSWER))                                                        \
  F(cl_int, GetCommandQueueInfo, (cl_command_queue, AT_ANSWER))                                              \
  F(cl_int, GetMemObjectInfo, (cl_mem, AT_ANSWER))                                                           \
  F(cl_int, GetProgramInfo, (cl_program, AT_ANSWER))                                                         \
  F(cl_int, GetProgramBuildInfo, (cl_program, cl_device_id, AT_ANSWER))                                      \
  F(cl_int, GetKernelWorkGroupInfo, (cl_kernel, cl_device_id, AT_ANSWER))                                    \
  F(cl_int, GetEventInfo, (cl_event, AT_ANSWER))                                                             \
  F(cl_int, GetEventProfilingInfo, (cl_event, AT_ANSWER))                                                    \
  F(cl_context, CreateContext, (const intptr_t*, cl_uint, const cl_device_id*,                               \
                                void (*)(const char*, const void*, size_t, void*), void*, cl_int*))          \
  F(cl_command_queue, CreateCommandQueue, (cl_context, cl_device_id, cl_ulong, cl_int*))                     \
  F(cl_mem, CreateBuffer, (cl_context, cl_ulong, size_t, void*, cl_int*))                                    \
  F(cl_mem, CreateSubBuffer, (cl_mem, cl_ulong, cl_uint, const void*, cl_int*))                              \
  F(cl_mem, CreateImage, (cl_context, cl_ulong, const cl_image_format*, const cl_image_desc*, void*, cl_int*)) \
  F(cl_program, CreateProgramWithSource, (cl_context, cl_uint, const char**, const size_t*, cl_int*))        \
  F(cl_program, CreateProgramWithBinary, (cl_context, cl_uint, const cl_device_id*, const size_t*,           \
                                          const unsigned char**, cl_int*, cl_int*))                          \
  F(cl_int, BuildProgram, (cl_program, cl_uint, const cl_device_id*, const char*,                            \
                           void (*)(cl_program, void*), void*))                                              \
  F(cl_kernel, CreateKernel, (cl_program, const char*, cl_int*))                                             \
  F(cl_int, SetKernelArg, (cl_kernel, cl_uint, size_t, const void*))                                         \
  F(cl_int, EnqueueNDRangeKernel, (cl_command_queue, cl_kernel, cl_uint, const size_t*, const size_t*,       \
                                   const size_t*, AT_EVENTS))                                                \
  F(cl_int, EnqueueReadBuffer, (cl_command_queue, cl_mem, cl_uint, size_t, size_t, void*, AT_EVENTS))        \
  F(cl_int, EnqueueWriteBuffer, (cl_command_queue, cl_mem, cl_uint, size_t, size_t, const void*, AT_EVENTS)) \
  F(cl_int, EnqueueCopyBuffer, (cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, AT_EVENTS))        \
  F(cl_int, EnqueueFillBuffer, (cl_command_queue, cl_mem, const void*, size_t, size_t, size_t, AT_EVENTS))   \
  F(cl_int, EnqueueFillImage, (cl_command_queue, cl_mem, const void*, const size_t*, const size_t*, AT_EVENTS)) \
  F(cl_int, Flush, (cl_command_queue))                                                                       \
  F(cl_int, Finish, (cl_command_queue))                                                                      \
  F(cl_int, RetainContext, (cl_context))                                                                     \
  F(cl_int, RetainCommandQueue, (cl_command_queue))                                                          \
  F(cl_int, RetainMemObject, (cl_mem))                                                                       \
  F(cl_int, ReleaseContext, (cl_context))                                                                    \
  F(cl_int, ReleaseCommandQueue, (cl_command_queue))                                                         \
  F(cl_int, ReleaseMemObject, (cl_mem))                                                                      \
  F(cl_int, ReleaseProgram, (cl_program))                                                                    \
  F(cl_int, ReleaseKernel, (cl_kernel))                                                                      \
  F(cl_int, ReleaseEvent, (cl_event))
// clang-format on

#define AT_MEMBER(result, name, parameters) result(*name) parameters;
typedef struct {
  AT_FUNCTIONS(AT_MEMBER)
  void* (*GetExtensionFunctionAddressForPlatform)(cl_platform_id, const char*);  // It may be NULL.
} at_opencl;

enum { AT_MAX_PLATFORMS = 16, AT_MAX_DEVICES = 64, AT_MAX_TEXT = 1024 };

// Looks a function up. ISO C cannot cast dlsym's result to a function, so its bytes are copied.
static inline bool at_symbol(void* library, void* (*finder)(const char*), const char* name, void* function) {
  void* found = finder ? finder(name) : dlsym(library, name);
  memcpy(function, &found, sizeof found);
  return found != NULL;
}

// Whether a library has every function and a platform. One that loads stays loaded, because drivers leave
// threads behind.
static inline bool at_try_library(at_opencl* cl, const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return false;

  // On a Google Pixel, call enableOpenCL first, and look functions up with loadOpenCLPointer instead of
  // dlsym.
  void (*enable)(void);
  void* (*finder)(const char*) = NULL;
  if (at_symbol(library, NULL, "enableOpenCL", &enable)) {
    enable();
    at_symbol(library, NULL, "loadOpenCLPointer", &finder);
  }
#define AT_FIND(result, name, parameters) \
  if (!at_symbol(library, finder, "cl" #name, &cl->name)) return false;
  AT_FUNCTIONS(AT_FIND)
  at_symbol(library, finder, "clGetExtensionFunctionAddressForPlatform",
            &cl->GetExtensionFunctionAddressForPlatform);
  cl_uint platforms = 0;
  return cl->GetPlatformIDs(0, NULL, &platforms) == 0 && platforms > 0;
}

#if UINTPTR_MAX > UINT32_MAX
#define AT_LIB "lib64"
#else
#define AT_LIB "lib"
#endif

// Takes the library that AUTOTUNE_OPENCL_LIBRARY names, or else the first that has a platform.
static inline bool at_load_opencl(at_opencl* cl) {
  static const char* const places[] = {
      "libOpenCL.so.1",
      "libOpenCL.so",
      "libOpenCL-pixel.so",
      "libGLES_mali.so",
      "libmali.so",
      "libPVROCL.so",
      "/vendor/" AT_LIB "/libOpenCL.so",
      "/vendor/" AT_LIB "/egl/libGLES_mali.so",
      "/vendor/" AT_LIB "/libPVROCL.so",
      "/system/vendor/" AT_LIB "/libOpenCL.so",
      "/system/vendor/" AT_LIB "/egl/libGLES_mali.so",
      "/system/" AT_LIB "/libOpenCL.so",
      "/System/Library/Frameworks/OpenCL.framework/OpenCL",
  };
  const char* named = getenv("AUTOTUNE_OPENCL_LIBRARY");
  if (named && *named) return at_try_library(cl, named);
  for (size_t i = 0; i < sizeof places / sizeof *places; ++i) {
    if (at_try_library(cl, places[i])) return true;
  }
  return false;
}

static inline cl_platform_id at_platform_of(const at_opencl* cl, cl_device_id id) {
  cl_platform_id platform = NULL;
  cl->GetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
  return platform;
}

// Whether a platform's version contains `part`.
static inline bool at_platform_mentions(const at_opencl* cl, cl_platform_id platform, const char* part) {
  char text[AT_MAX_TEXT] = "";
  cl->GetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof text - 1, text, NULL);
  return strstr(text, part) != NULL;
}

// Fills `devices`, and returns how many there are. It skips platforms of OpenCL 1.1, such as Mesa's Clover.
static inline size_t at_list_devices(const at_opencl* cl, cl_device_id devices[AT_MAX_DEVICES]) {
  cl_platform_id platforms[AT_MAX_PLATFORMS];
  cl_uint platform_count = 0, count = 0;
  if (cl->GetPlatformIDs(AT_MAX_PLATFORMS, platforms, &platform_count)) return 0;
  for (cl_uint i = 0; i < platform_count && i < AT_MAX_PLATFORMS && count < AT_MAX_DEVICES; ++i) {
    cl_uint room = AT_MAX_DEVICES - count, found = 0;
    if (at_platform_mentions(cl, platforms[i], "OpenCL 1.1")) continue;
    if (cl->GetDeviceIDs(platforms[i], UINT32_MAX, room, devices + count, &found)) continue;
    count += found < room ? found : room;
  }
  return count;
}

#endif
