from django.urls import include, path

from consortia.pages import consortia, failures, mapping, personal, results, runs, sites, studies

urlpatterns = [
    *(route for pages in (personal, consortia, sites, studies, mapping, runs, results) for route in pages.routes),
    path("api/v1/", include("consortia.api.urls")),
    path("accounts/", include("allauth.urls")),
]
handler400, handler403 = failures.bad_request, failures.forbidden
handler404, handler500 = failures.not_found, failures.broken
