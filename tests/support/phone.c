// An OpenCL library that makes a CPU device behave like a phone's GPU. It is linked to the real loader,
// which answers for the functions that are not here. Files in the folder PHONE change its behaviour, and so
// do these variables:
//
// PHONE_GPU                its name
// PHONE_FIND, PHONE_PUT    its compiler reads the second text where a program first has the first. With only
// the first, it is killed there. PHONE_LAUNCHES           a file that gets a line with the name of each
// kernel that is launched

#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "opencl.h"

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static bool is(const char* state) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s", getenv("PHONE"), state);
  return access(path, F_OK) == 0;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_uint query, size_t room, void* value, size_t* size) {
  const char* gpu = getenv("PHONE_GPU");
  const char* text = query == CL_DEVICE_NAME      ? (gpu ? gpu : "QUALCOMM Adreno(TM)")
                     : query == CL_DEVICE_VERSION ? (gpu ? "OpenCL 2.0" : "OpenCL 2.0 Adreno(TM) 640")
                     : query == CL_DRIVER_VERSION ? (is("updated") ? "E032" : "E031")
                     : query == CL_DEVICE_OPENCL_C_VERSION && is("old language") ? "OpenCL C 1.1 "
                                                                                 : NULL;
  cl_ulong type = 0;
  REAL(clGetDeviceInfo)(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
  if (type == CL_DEVICE_TYPE_CPU && text) {
    if (size) *size = strlen(text) + 1;
    if (value) snprintf(value, room, "%s", text);
    return 0;
  }
  const cl_int code = REAL(clGetDeviceInfo)(device, query, room, value, size);
  if (type == CL_DEVICE_TYPE_CPU && query == CL_DEVICE_TYPE && value) *(cl_ulong*)value = CL_DEVICE_TYPE_GPU;
  return code;
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char** texts,
                                     const size_t* lengths, cl_int* code) {
  const char *find = getenv("PHONE_FIND"), *put = getenv("PHONE_PUT"),
             *at = find ? strstr(*texts, find) : NULL;
  if (!at) return REAL(clCreateProgramWithSource)(context, count, texts, lengths, code);
  if (!put) raise(SIGKILL);
  const char* parts[] = {*texts, put, at + strlen(find)};
  const size_t sizes[] = {(size_t)(at - *texts), strlen(put), strlen(parts[2])};
  return REAL(clCreateProgramWithSource)(context, 3, parts, sizes, code);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices, const char* options,
                      void (*notify)(cl_program, void*), void* data) {
  if (is("old language") && !strstr(options, "-cl-std=CL1.2")) return -11;  // CL_BUILD_PROGRAM_FAILURE
  return REAL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_int clGetEventProfilingInfo(cl_event event, cl_uint query, size_t room, void* value, size_t* size) {
  const cl_int code = REAL(clGetEventProfilingInfo)(event, query, room, value, size);
  if (is("no events")) *(cl_ulong*)value = 0;
  if (is("slow events")) *(cl_ulong*)value /= 42;
  return code;
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
                              const size_t* offset, const size_t* global, const size_t* local, cl_uint waits,
                              const cl_event* wait_for, cl_event* event) {
  FILE* log = getenv("PHONE_LAUNCHES") ? fopen(getenv("PHONE_LAUNCHES"), "a") : NULL;
  if (log) {
    enum { CL_KERNEL_FUNCTION_NAME = 0x1190 };
    cl_int (*describe)(cl_kernel, AT_ANSWER) = dlsym(RTLD_NEXT, "clGetKernelInfo");
    char name[AT_MAX_TEXT];
    describe(kernel, CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL);
    fprintf(log, "%s\n", name);
    fclose(log);
  }
  for (int extra = is("hot") ? 15 : 0; extra; --extra) {
    REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, waits, wait_for, NULL);
  }
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, dimensions, offset, global, local, waits, wait_for,
                                      event);
}
