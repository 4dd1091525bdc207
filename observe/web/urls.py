from django.urls import path

from observe.web.views import assets

urlpatterns = [
    path("assets/plotly.js", assets.plotly),
]
