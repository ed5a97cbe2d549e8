// Swagger UI sends a file as bare bytes. Its name tells the service its format.
function withFileName(request) {
  if (request.body instanceof File) {
    const name = encodeURIComponent(request.body.name);
    request.headers["Content-Disposition"] = `attachment; filename="${name}"`;
  }
  return request;
}

SwaggerUIBundle({
  url: "/openapi.json",
  dom_id: "#swagger-ui",
  deepLinking: true,
  showCommonExtensions: true,
  validatorUrl: null,
  requestInterceptor: withFileName,
});
