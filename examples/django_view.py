"""A Django view. Add `path("lingxi/", include("django_view"))` to your project's URLs."""

from django.http import JsonResponse
from django.urls import path
from django.views.decorators.http import require_POST

from lingxi_sdk import BadRequestError, Lingxi, LingxiError

lingxi = Lingxi()


@require_POST
def ask(request):
    try:
        result = lingxi.ask(request.POST.get("prompt", ""), output_dir=None)
    except LingxiError as error:
        status = 400 if isinstance(error, BadRequestError) else 502
        return JsonResponse({"state": error.state, "error": str(error)}, status=status)
    return JsonResponse({"text": result.text, "credits": result.credits})


urlpatterns = [path("ask", ask)]
